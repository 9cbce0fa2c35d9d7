// The list on the page: one row for all that ran, failed or was left out.

import { createHash } from 'node:crypto'
import type { ProgramCase } from '../../../shared/protocol/programs.ts'
import type { RankState } from '../../../shared/protocol/states.ts'
import { ascending, groupBy, nameRanks, type NonEmpty, ranksOf } from '../../../shared/ranks.ts'
import { firstLine } from '../../../shared/text.ts'
import { titleOfCase } from '../../verdicts/program-cases.ts'
import { describeWhyNotRun, findGivenUp, titleOf } from '../digest.ts'
import { notesOnPass, reasonsOfCase } from '../programs.ts'
import type { Failure, NotRun, Place, Report, ReportedTest, Unfinished } from '../types.ts'
import type { PageRow, RowState, Selection } from './page-data.ts'

const LONGEST_REASON = 300
const RANK_ORDER: RankState[] = ['fail', 'blocked', 'skip', 'pass']

/** In the order of the list. */
export const STATE_WORDS: Record<RowState, string> = {
  fail: 'failed',
  interrupted: 'interrupted',
  flaky: 'flaky',
  'not run': 'not run',
  skip: 'skipped',
  pass: 'passed',
  todo: 'to do',
}

export type Source =
  | { kind: 'test'; entry: ReportedTest }
  | { kind: 'case'; entry: ProgramCase; test: ReportedTest }
  | { kind: 'outside'; entry: Failure }
  | { kind: 'notRun'; entry: NotRun }
  | { kind: 'unfinished'; entry: Unfinished }

export interface Row extends PageRow {
  source: Source
}

export function showDuration(milliseconds: number): string {
  if (milliseconds >= 1000) return `${(milliseconds / 1000).toFixed(1)} s`
  return `${milliseconds.toFixed(milliseconds < 10 ? 1 : 0)} ms`
}

/** Items with equal keys together, those of failing ranks first. */
export function foldRanks<Item extends { state: RankState }>(
  items: Item[],
  keyOf: (item: Item) => string = () => '',
): NonEmpty<Item>[] {
  return groupBy(items, (item) => `${item.state} ${keyOf(item)}`).sort(
    ([left], [right]) => RANK_ORDER.indexOf(left.state) - RANK_ORDER.indexOf(right.state),
  )
}

/** Whether the test failed, and then passed on a retry. */
export function isFlaky({ state, errors }: ReportedTest): boolean {
  return state === 'pass' && errors.length > 0
}

function summarizeRun({
  ranks,
  durationMs,
}: ReportedTest | ProgramCase): Pick<PageRow, 'ranks' | 'time'> {
  return {
    ranks: foldRanks<{ rank: number; state: RankState }>(ranks).map((group) => [
      group[0].state,
      nameRanks(ranksOf(group)),
    ]),
    time: durationMs > 0 ? showDuration(durationMs) : '',
  }
}

function leadingError({ errors: [error] }: Failure): string {
  return error ? `${error.name}: ${error.message}` : ''
}

function rowsOfTest(test: ReportedTest, isGivenUp: boolean): Row[] {
  const title = titleOf(test)
  const [note] = notesOnPass(test)
  const own: Row = {
    source: { kind: 'test', entry: test },
    title,
    state: isFlaky(test) ? 'flaky' : isGivenUp ? 'not run' : test.state,
    reason: leadingError(test) || (note ? `passed, but ${note}` : (test.note ?? '')),
    ...summarizeRun(test),
  }
  const cases = test.cases.map(
    (entry): Row => ({
      source: { kind: 'case', entry, test },
      title: `${title} > ${titleOfCase(entry)}`,
      state: entry.state,
      reason: reasonsOfCase(entry)[0]?.[0].message ?? '',
      ...summarizeRun(entry),
    }),
  )
  return [own, ...cases]
}

function listRows(report: Report): Row[] {
  const { errors, tests, notRun, unfinished = [] } = report
  const givenUp = findGivenUp(report)
  const bare = (source: Source & { entry: Place }, state: RowState, reason: string): Row => ({
    source,
    title: titleOf(source.entry) || 'The run',
    state,
    reason,
    ranks: [],
    time: '',
  })
  // A test that was given up or interrupted is in two of the report's lists.
  const listed = new Set([...unfinished, ...givenUp].map(titleOf))
  return [
    ...errors.map((entry) => bare({ kind: 'outside', entry }, 'fail', leadingError(entry))),
    ...unfinished.map((entry) =>
      bare(
        { kind: 'unfinished', entry },
        'interrupted',
        'it was running when the run was interrupted',
      ),
    ),
    ...tests.flatMap((test) => rowsOfTest(test, givenUp.has(test))),
    ...notRun
      .filter((entry) => !listed.has(titleOf(entry)))
      .map((entry) => bare({ kind: 'notRun', entry }, 'not run', describeWhyNotRun(entry))),
  ]
}

/** The rows, worst first, and links to them. */
export class RowList {
  readonly rows: Row[]
  readonly selections: Record<string, Selection> = {}
  readonly #indexes: Map<Source['entry'], number>

  constructor(report: Report) {
    const order = Object.keys(STATE_WORDS)
    this.rows = listRows(report).sort(
      (left, right) => order.indexOf(left.state) - order.indexOf(right.state),
    )
    for (const row of this.rows) row.reason = firstLine(row.reason).slice(0, LONGEST_REASON)
    for (const [, ...namesakes] of groupBy(this.rows, ({ title }) => title))
      for (const [index, row] of namesakes.entries()) row.title += ` (${index + 2})`
    this.#indexes = new Map(this.rows.map(({ source }, index) => [source.entry, index]))
  }

  /** The address that shows only these. `identity` says what they have in common, in words that another run would have too. */
  linkTo(identity: string, label: string, entries: Source['entry'][]): string {
    const rows = ascending(entries.flatMap((entry) => this.#indexes.get(entry) ?? []))
    const key = createHash('sha256').update(identity).digest('hex').slice(0, 12)
    this.selections[key] = { label, rows }
    return `#only=${key}`
  }

  /** The address that opens this one. */
  linkToRow(entry: Source['entry']): string {
    return `#${new URLSearchParams({ test: this.rows[this.#indexes.get(entry) ?? -1]?.title ?? '' }).toString()}`
  }
}
