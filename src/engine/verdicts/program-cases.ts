// The cases that a program's own test framework wrote on each rank.

import type { JunitCase, ProgramCase, ProgramReport } from '../../shared/protocol/programs.ts'
import type { Fault, Outcome } from '../../shared/protocol/verdicts.ts'
import { groupBy, nameRanks, type NonEmpty, ranksOf } from '../../shared/ranks.ts'
import { firstLine, indent, plural } from '../../shared/text.ts'
import { isPeerLoss } from '../watching/peer-loss.ts'
import { mergeOutcomes } from './verdict.ts'

const CASES_SHOWN = 5

type Reported = Pick<ProgramReport, 'rank' | 'ending' | 'cases'>
type RankResult = ProgramCase['ranks'][number]

export function titleOfCase({ suite, name }: Pick<JunitCase, 'suite' | 'name'>): string {
  return suite ? `${suite} > ${name}` : name
}

function resultOf(
  { rank, ending }: Reported,
  own: JunitCase | undefined,
  hasCause: boolean,
): RankResult {
  if (own) {
    const { state, message, detail } = own
    const isBlocked = state === 'fail' && hasCause && isPeerLoss(message)
    return { rank, state: isBlocked ? 'blocked' : state, message, detail }
  }
  return ending.how === 'exit' && ending.status === 0
    ? { rank, state: 'fail', message: 'It did not run this case, and other ranks did.', detail: '' }
    : { rank, state: 'blocked', message: 'It ended with no result for this case.', detail: '' }
}

/** A name that repeats is a case each time, so a rank that ran it less often lacks one. */
function indexCases({ cases }: Reported): Map<string, JunitCase> {
  const namesakes = groupBy(typeof cases === 'string' ? [] : cases, ({ suite, name }) =>
    JSON.stringify([suite, name]),
  )
  return new Map(
    namesakes.flatMap((group) =>
      group.map((each, turn) => [JSON.stringify([each.suite, each.name, turn]), each] as const),
    ),
  )
}

export function mergeCases(reports: Reported[]): ProgramCase[] {
  const lists = reports.map(indexCases)
  return Array.from(new Map(lists.flatMap((list) => [...list])), ([key, { suite, name }]) => {
    const runs = lists.map((list) => list.get(key))
    const hasCause = runs.some((own) => own?.state === 'fail' && !isPeerLoss(own.message))
    const ranks = reports.map((report, index) => resultOf(report, runs[index], hasCause))
    // What cut a rank short fails the launch, and not each case that it then missed.
    const outcomes = ranks.map(
      ({ state }): Outcome => ({ state: state === 'blocked' ? 'skip' : state, errors: [] }),
    )
    const { state } = mergeOutcomes({
      worldSize: ranks.length,
      outcomes: new Map(outcomes.entries()),
      faults: [],
    })
    return {
      suite,
      name,
      state,
      durationMs: Math.max(...runs.map((own) => own?.durationMs ?? 0)),
      ranks,
    }
  })
}

/** The ranks on which it failed, those with the same error together. */
export function errorsOfCase({ ranks }: ProgramCase): NonEmpty<RankResult>[] {
  return groupBy(
    ranks.filter(({ state }) => state === 'fail'),
    ({ message, detail }) => `${message}\n${detail}`,
  )
}

/** `program` is the start of the message. */
export function findFailedCases(program: string, cases: ProgramCase[]): Fault[] {
  const failed = cases.filter(({ state }) => state === 'fail')
  const [first] = failed
  if (!first) return []
  const title = (each: ProgramCase, ranks: RankResult[]): string =>
    `${titleOfCase(each)} [${nameRanks(ranksOf(ranks))}]:`
  const lines = failed
    .slice(0, CASES_SHOWN)
    .flatMap((each) =>
      errorsOfCase(each).map((ranks) => `${title(each, ranks)} ${firstLine(ranks[0].message)}`),
    )
  const rest = failed.length > CASES_SHOWN ? [`and ${failed.length - CASES_SHOWN} more`] : []
  const details = errorsOfCase(first).flatMap((ranks) =>
    ranks[0].detail ? `${title(first, ranks)}\n${indent(ranks[0].detail)}` : [],
  )
  const message = [
    `${program} failed ${failed.length} of ${plural(cases.length, 'case')}`,
    indent([...lines, ...rest].join('\n')),
    ...details,
  ].join('\n')
  const ranks = ranksOf(failed.flatMap(errorsOfCase).flat())
  return [{ kind: 'assertion', ranks, error: { name: 'ProgramError', message }, origin: {} }]
}

/** A program that said nothing against itself must still have run its cases. */
export function findMissingCases(
  program: string,
  reports: (Reported & { wasStopped: boolean })[],
  cases: ProgramCase[],
): Fault[] {
  const fault = (ranks: Reported[], text: string): Fault[] => [
    {
      kind: 'error',
      ranks: ranksOf(ranks),
      error: { name: 'ProgramError', message: `${program} ${text}` },
      origin: {},
    },
  ]
  if (reports.some(({ ending, wasStopped }) => ending.how !== 'exit' || wasStopped)) return []
  const unread = reports.filter((report) => typeof report.cases === 'string')
  const reason = unread[0]?.cases
  if (typeof reason === 'string') return fault(unread, reason)
  if (cases.some(({ state }) => state !== 'skip')) return []
  return fault(
    reports,
    `executed no case${cases.length > 0 ? `: it skipped all ${cases.length}` : ''}`,
  )
}
