import type { ProgramCase } from '../../shared/protocol/programs.ts'
import { nameRanks, ranksOf } from '../../shared/ranks.ts'
import { titleOf } from './digest.ts'
import { reasonOfCase } from './programs.ts'
import type { Report, ReportedTest } from './types.ts'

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

function renderCase(each: ProgramCase): string {
  const { suite, name, state, durationMs, ranks } = each
  const { message = '', detail = '' } = reasonOfCase(each) ?? {}
  const culprits = nameRanks(ranksOf(ranks.filter((rank) => rank.state === 'fail')))
  const property = element('property', {
    name: 'nccl.ranks',
    value: ranks.map((rank) => `${rank.rank}:${rank.state}`).join(' '),
  })
  const outcomes = {
    pass: '',
    skip: element('skipped', { message }),
    fail: element('failure', { message: `[${culprits}] ${message}` }, escape(detail)),
  }
  return element(
    'testcase',
    { classname: suite, name, time: durationMs / 1000 },
    element('properties', {}, property) + outcomes[state],
  )
}

function countsOf(cases: ProgramCase[]): Record<string, number> {
  const count = (state: string): number => cases.filter((each) => each.state === state).length
  return { tests: cases.length, failures: count('fail'), errors: 0, skipped: count('skip') }
}

/** A program can fail with no case to show for it, and the file must not read as green. */
function casesOf({ cases, state, cause, errors: [error] }: ReportedTest): ProgramCase[] {
  if (state !== 'fail' || cases.some((each) => each.state === 'fail')) return cases
  const ranks = (cause?.ranks.length ? cause.ranks : [0]).map((rank) => ({
    rank,
    state: 'fail' as const,
    message: error?.name ?? 'Failed',
    detail: error?.message ?? '',
  }))
  return [...cases, { suite: '', name: '(outside its cases)', state: 'fail', durationMs: 0, ranks }]
}

/** The cases of all launched programs, with a suite for each test. Nothing, if none was asked for its cases. */
export function renderCasesAsJunit({ tests }: Report): string | undefined {
  const suites = tests
    .filter(({ programs }) => programs.some(({ hasCases }) => hasCases))
    .map((test) => ({ name: titleOf(test), cases: casesOf(test) }))
  if (suites.length === 0) return undefined
  const body = suites.map(({ name, cases }) =>
    element('testsuite', { name, ...countsOf(cases) }, `\n${cases.map(renderCase).join('\n')}\n`),
  )
  const all = element(
    'testsuites',
    countsOf(suites.flatMap(({ cases }) => cases)),
    `\n${body.join('\n')}\n`,
  )
  return `<?xml version="1.0" encoding="UTF-8"?>\n${all}\n`
}
