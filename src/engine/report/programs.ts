// What the views say of launched programs and their cases.

import type { PytestFacts } from '../../shared/protocol/facts.ts'
import type { ProgramCase } from '../../shared/protocol/programs.ts'
import { groupBy, nameRanks, type NonEmpty, ranksOf } from '../../shared/ranks.ts'
import { alignColumns, firstLine, indent, plural } from '../../shared/text.ts'
import { errorsOfCase, titleOfCase } from '../verdicts/program-cases.ts'
import { countTests, describeBackendType, titleOf } from './digest.ts'
import { describeRanksUsed } from './execution.ts'
import type { Report, ReportedTest } from './types.ts'

const CASES_SHOWN = 20
const SUITES_SHOWN = 20
const MARKS = { fail: '✗', skip: '–', pass: '✓' }

export function describeProgram({
  libraries,
  transports,
  torch,
}: Pick<PytestFacts, 'libraries' | 'transports' | 'torch'>): string {
  const loaded =
    libraries
      .map(({ version, path }) => `NCCL ${version} (${path || 'linked in'})`)
      .join(' and ') || 'no NCCL'
  const built = torch?.builtWithNccl
    ? `built with NCCL ${torch.builtWithNccl}`
    : 'built without NCCL'
  return `loaded ${loaded}${transports.length > 0 ? `, via ${transports.join(', ')}` : ''}${torch ? `, under PyTorch ${torch.version}, ${built}` : ''}`
}

/** A line for each kind of program that ran. */
export function describeLoaded(report: Report): string[] {
  const launched = groupBy(
    report.tests.flatMap(({ programs }) => programs),
    describeProgram,
  ).map((group) => `${plural(group.length, 'program')} ${describeProgram(group[0])}`)
  return [...launched, ...describePytest(report)]
}

/** What went wrong in a test that passed all the same. Each follows "passed, but". */
export function notesOnPass({ state, nodeId, note, programs }: ReportedTest): string[] {
  const own = nodeId !== undefined && note ? [note] : []
  return state === 'pass' ? [...own, ...programs.flatMap(({ notes = [] }) => notes)] : []
}

export function describePrograms(report: Report): string[] {
  const notes = report.tests.flatMap((test) =>
    notesOnPass(test).map((note) => `${titleOf(test)} passed, but ${note}`),
  )
  return [...describeLoaded(report), ...describeRanksUsed(report), ...notes.slice(0, CASES_SHOWN)]
}

/** A line for each Python that ran pytest files, and one for the classes behind their groups. */
function describePytest({ worlds, tests }: Report): string[] {
  const byPython = groupBy(
    worlds.filter(({ pytest }) => pytest?.version),
    ({ pytest }) => pytest?.python,
  )
  const pythons = byPython.flatMap((alike) => {
    // A file that needs no PyTorch loads less than the others.
    const all = alike.flatMap(({ pytest }) => pytest ?? [])
    const [first] = all
    if (!first) return []
    const loaded = describeProgram({
      torch: all.find(({ torch }) => torch)?.torch ?? null,
      libraries: groupBy(
        all.flatMap(({ libraries }) => libraries),
        ({ path }) => path,
      ).map(([library]) => library),
      transports: [...new Set(all.flatMap(({ transports }) => transports))],
    })
    const unwatched = alike.some(({ setup }) => !setup.checkCalls)
      ? '. checkCalls is off, so no calls were watched'
      : all.some(({ torch }) => torch)
        ? ''
        : ". No file imported PyTorch, so only calls in NCCL's own log were watched"
    return `pytest ${first.version} on Python ${first.pythonVersion} (${first.python})${all.some(({ isForked }) => isForked) ? ', forked,' : ''} ${loaded}${unwatched}`
  })
  const cases = tests.filter(({ nodeId }) => nodeId !== undefined)
  const classes = groupBy(
    cases.flatMap(({ groups }) => [
      ...new Set(groups.map(({ backend }) => describeBackendType(backend))),
    ]),
    String,
  ).map((uses) => `${plural(uses.length, 'case')} used ${uses[0]}`)
  return [...pythons, ...classes]
}

/** Such as `rank 1 fail, rank 0 blocked`, the worst first. */
export function describeCaseRanks({ ranks }: ProgramCase): string {
  return groupBy(ranks, ({ state }) => state)
    .sort(([left], [right]) => Number(right.state === 'fail') - Number(left.state === 'fail'))
    .map((bucket) => `${nameRanks(ranksOf(bucket))} ${bucket[0].state}`)
    .join(', ')
}

/** Each error with the ranks that had it, or else the first reason to skip. */
export function reasonsOfCase(each: ProgramCase): NonEmpty<ProgramCase['ranks'][number]>[] {
  const errors = errorsOfCase(each)
  const other = each.ranks.find(({ message }) => message)
  return errors.length > 0 || !other ? errors : [[other]]
}

export function worstFirst(cases: ProgramCase[]): ProgramCase[] {
  return Object.keys(MARKS).flatMap((state) => cases.filter((each) => each.state === state))
}

export function describeCases({ tests }: Report): string[] {
  const suites = tests.filter(({ cases }) => cases.length > 0)
  const failedFirst = suites.toSorted(
    (left, right) => Number(right.state === 'fail') - Number(left.state === 'fail'),
  )
  const blocks = failedFirst.slice(0, SUITES_SHOWN).map((test) => {
    const rows = worstFirst(test.cases)
      .slice(0, CASES_SHOWN)
      .flatMap((each) => {
        const [first = '', ...others] = reasonsOfCase(each).map(
          (ranks, _, { length }) =>
            `${length > 1 ? `[${nameRanks(ranksOf(ranks))}] ` : ''}${firstLine(ranks[0].message).slice(0, 160)}`,
        )
        return [
          [`${MARKS[each.state]} ${titleOfCase(each)}`, describeCaseRanks(each), first],
          ...others.map((reason) => ['', '', reason]),
        ]
      })
    const rest =
      test.cases.length > CASES_SHOWN ? [`and ${test.cases.length - CASES_SHOWN} more`] : []
    return `Cases of ${titleOf(test)}: ${countTests({ tests: test.cases })}\n${indent([...alignColumns(rows), ...rest].join('\n'))}`
  })
  return suites.length > SUITES_SHOWN
    ? [...blocks, `The report has the cases of ${suites.length - SUITES_SHOWN} more tests.`]
    : blocks
}
