import { OUTSIDE_CASES } from '../../shared/parsers/junit.ts'
import type { ProgramCase } from '../../shared/protocol/programs.ts'
import { nameRanks, ranksOf } from '../../shared/ranks.ts'
import { firstLine } from '../../shared/text.ts'
import { STATUS_NOTES, titleOf } from './digest.ts'
import { reasonsOfCase } from './programs.ts'
import type { Failure, Report, ReportedTest } from './types.ts'

const RUN_SUITE = '(the run)'

/** XML has no way to write most control characters, or half a surrogate pair. */
function escape(text: string): string {
  return text
    .replace(/[^\P{Cc}\t\n\r]|[\p{Cs}\ufffe\uffff]/gu, '\ufffd')
    .replace(/[&<>"\t\n\r]/g, (character) => `&#${character.charCodeAt(0)};`)
}

function element(name: string, attributes: Record<string, string | number>, content = ''): string {
  const list = Object.entries(attributes).map(([key, value]) => ` ${key}="${escape(`${value}`)}"`)
  return `<${name}${list.join('')}>${content}</${name}>`
}

/** With no `reason`, those of its failed ranks. */
type JunitEntry = ProgramCase & { reason?: { message: string; detail: string }; attempts?: number }

function renderCase(each: JunitEntry): string {
  const { suite, name, state, durationMs, ranks, reason, attempts = 1 } = each
  const reasons = reasonsOfCase(each)
  const { message = '', detail = '' } = reason ?? reasons[0]?.[0] ?? {}
  const details = reasons.map(
    (alike) => `[${nameRanks(ranksOf(alike))}] ${alike[0].detail || alike[0].message}`,
  )
  const culprits = nameRanks(ranksOf(ranks.filter((rank) => rank.state === 'fail')))
  const property = element('property', {
    name: 'nccl.ranks',
    value: ranks.map((rank) => `${rank.rank}:${rank.state}`).join(' '),
  })
  const retried =
    attempts > 1 ? element('property', { name: 'nccl.attempts', value: attempts }) : ''
  const outcomes = {
    pass: '',
    skip: element('skipped', { message }),
    fail: element(
      'failure',
      { message: reason ? message : `[${culprits}] ${message}` },
      escape(reason || reasons.length < 2 ? detail : details.join('\n\n')),
    ),
  }
  return element(
    'testcase',
    { classname: suite, name, time: durationMs / 1000 },
    element('properties', {}, property + retried) + outcomes[state],
  )
}

function countsOf(cases: ProgramCase[]): Record<string, number> {
  const count = (state: string): number => cases.filter((each) => each.state === state).length
  return { tests: cases.length, failures: count('fail'), errors: 0, skipped: count('skip') }
}

/** A program can fail with no case to show for it, and the file must not read as green. */
function casesOf({ cases, state, cause, errors: [error] }: ReportedTest): ProgramCase[] {
  // As pytest does with xfail: a failure that the test expected must not turn a green run red.
  if (state !== 'fail')
    return cases.map((each) => (each.state === 'fail' ? { ...each, state: 'skip' } : each))
  if (cases.some((each) => each.state === 'fail')) return cases
  const ranks = (cause?.ranks.length ? cause.ranks : [0]).map((rank) => ({
    rank,
    state: 'fail' as const,
    message: error?.name ?? 'Failed',
    detail: error?.message ?? '',
  }))
  return [...cases, { suite: '', name: OUTSIDE_CASES, state: 'fail', durationMs: 0, ranks }]
}

type RunFailure = Pick<Failure, 'project' | 'file' | 'name' | 'errors'>

/** Why a run did not pass. There is at least one, unless it did. */
export function failuresOfRun({ status, tests, errors }: Report): RunFailure[] {
  if (status === 'passed') return []
  const failures = [...errors, ...tests.filter(({ state }) => state === 'fail')]
  const message = STATUS_NOTES[status] ?? 'The run failed.'
  return failures.length > 0
    ? failures
    : [{ project: '', file: '', name: '', errors: [{ name: 'Error', message }] }]
}

function renderSuite(name: string, counts: Record<string, number>, cases: string[]): string {
  return element('testsuite', { name, ...counts }, `\n${cases.join('\n')}\n`)
}

function renderFailures(failures: RunFailure[]): string {
  const cases = failures.map((failure) => {
    const { name = 'Error', message = 'Failed' } = failure.errors[0] ?? {}
    return element(
      'testcase',
      { classname: RUN_SUITE, name: titleOf(failure) || '(outside any test)', time: 0 },
      element('failure', { message: firstLine(message), type: name }, escape(message)),
    )
  })
  const counts = { tests: cases.length, failures: cases.length, errors: 0, skipped: 0 }
  return renderSuite(RUN_SUITE, counts, cases)
}

function renderFile(cases: ProgramCase[], suites: string[]): string {
  const all = element('testsuites', countsOf(cases), `\n${suites.join('\n')}\n`)
  return `<?xml version="1.0" encoding="UTF-8"?>\n${all}\n`
}

/**
 * Adds the run's failures to a file that counts none. `xml` is ours or from Vitest's junit
 * reporter, which leaves it empty or unfinished if it is interrupted.
 */
export function addFailuresToJunit(xml: string, report: Report): string {
  const end = /<\/testsuites>\s*$/
  const whole = end.test(xml) ? xml : renderFile([], [])
  const failures = failuresOfRun(report)
  if (failures.length === 0 || /<testsuites [^>]*\b(failures|errors)="[1-9]/.test(whole))
    return whole
  return whole
    .replace(/<testsuites [^>]*>/, (tag) =>
      tag.replace(
        / (tests|failures)="(\d+)"/g,
        (_, name: string, count: string) => ` ${name}="${Number(count) + failures.length}"`,
      ),
    )
    .replace(end, (tag) => `${renderFailures(failures)}\n${tag}`)
}

/** Under the names that pytest's own file has, so that a dashboard keeps each case's history. */
function asPytestCase(test: ReportedTest): JunitEntry {
  const { nodeId = '', state, note, durationMs, errors, ranks } = test
  const [, path = '', parameters = ''] = /^(.*?::[^[]*)(.*)$/s.exec(nodeId) ?? []
  const [file = '', ...names] = path.split('::')
  const message = state === 'fail' ? firstLine(errors[0]?.message ?? '') : (note ?? '')
  const detail = errors.map((error) => error.stack ?? error.message).join('\n\n')
  return {
    name: `${names.pop()}${parameters}`,
    suite: [file.replace(/\.py$/, '').replaceAll('/', '.'), ...names].join('.'),
    state: state === 'todo' ? 'skip' : state,
    durationMs: Math.round(durationMs),
    ranks: ranks.map((each) => ({ rank: each.rank, state: each.state, message, detail })),
    reason: { message, detail },
    attempts: test.attempts,
  }
}

function asOutsideCase(failure: Failure): JunitEntry {
  const { message = '', stack = message } = failure.errors[0] ?? {}
  const name = titleOf(failure) || OUTSIDE_CASES
  return {
    suite: RUN_SUITE,
    name,
    state: 'fail',
    durationMs: 0,
    ranks: [],
    reason: { message: firstLine(message), detail: stack },
  }
}

/** For pytest's `--junitxml`: every pytest file's cases, merged over the ranks. */
export function renderPytestJunit(report: Report): string {
  const cases = report.tests.filter(({ nodeId }) => nodeId !== undefined).map(asPytestCase)
  const all = [...cases, ...report.errors.map(asOutsideCase)]
  const xml = renderFile(all, [renderSuite('pytest', countsOf(all), all.map(renderCase))])
  return addFailuresToJunit(xml, report)
}

/**
 * The cases of all launched programs, with a suite for each test. A run that did not pass always
 * has the file, since it may have failed before a launch.
 */
export function renderCasesAsJunit(report: Report): string | undefined {
  const suites = report.tests
    .filter(({ programs }) => programs.some(({ hasCases }) => hasCases))
    .map((test) => ({ name: titleOf(test), cases: casesOf(test) }))
  if (suites.length === 0 && report.status === 'passed') return undefined
  const xml = renderFile(
    suites.flatMap(({ cases }) => cases),
    suites.map(({ name, cases }) => renderSuite(name, countsOf(cases), cases.map(renderCase))),
  )
  return addFailuresToJunit(xml, report)
}
