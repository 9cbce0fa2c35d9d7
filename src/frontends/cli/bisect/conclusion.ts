import type { Change } from '../../../engine/report/circumstances.ts'
import { titleOf } from '../../../engine/report/digest.ts'
import type { Failure } from '../../../engine/report/types.ts'
import { groupBy } from '../../../shared/ranks.ts'
import { indent, indentedTable, printable } from '../../../shared/text.ts'
import type { Unmoved } from './factors.ts'

const TESTS_SHOWN = 5

export type Conclusion =
  | { outcome: 'blamed'; factors: Change[]; isSmallest: boolean; unmoved: Unmoved[] }
  | { outcome: 'ordered'; earlier: Pick<Failure, 'file' | 'name'>[] }
  | { outcome: 'cured'; cures: string[][]; tried: string[] }
  | { outcome: 'unexplained'; reason: string; unmoved: Unmoved[] }
  | { outcome: 'flaky' | 'not reproduced'; reason: string }

export type BisectResult = Pick<Failure, 'project' | 'file' | 'name'> & Conclusion

function table(changes: (Change & { reason?: string })[]): string {
  const rows = changes.map(({ fact, good, bad, reason = '' }) => [fact, `${good} → ${bad}`, reason])
  return indentedTable(rows)
}

function describeUnmoved(unmoved: Unmoved[]): string {
  return unmoved.length > 0 ? `\nThese also differ, and could not be moved:\n${table(unmoved)}` : ''
}

function describe(conclusion: Conclusion): string {
  switch (conclusion.outcome) {
    case 'blamed': {
      const { factors, isSmallest, unmoved } = conclusion
      const heading =
        factors.length === 1
          ? 'This alone turns green to red'
          : `These ${factors.length} together turn green to red`
      const caveat = isSmallest
        ? ''
        : '. None of them can be dropped, but not every smaller set was tried'
      return `${heading}${caveat}:\n${table(factors)}${describeUnmoved(unmoved)}`
    }
    case 'ordered': {
      const titles = conclusion.earlier.map((each) => titleOf({ project: '', ...each }))
      return `It passes alone, and fails after ${titles.length > 1 ? 'these tests together' : 'this test'}:\n${indent(titles.join('\n'))}`
    }
    case 'cured':
      return `${conclusion.cures.length > 1 ? 'Each line' : 'This'} cures it:\n${indent(conclusion.cures.map((cure) => cure.join(' ')).join('\n'))}`
    case 'unexplained':
      return `${conclusion.reason}${describeUnmoved(conclusion.unmoved)}`
    case 'flaky':
      return `It is flaky. ${conclusion.reason}`
    case 'not reproduced':
      return `The failure does not reproduce here: ${conclusion.reason}`
  }
}

/** Failures with the same conclusion are given together. */
export function describeFindings(findings: BisectResult[]): string {
  const parts = groupBy(findings, describe).map((group) => {
    const rest = group.length - TESTS_SHOWN
    const titles = [
      ...group.slice(0, TESTS_SHOWN).map(titleOf),
      ...(rest > 0 ? [`and ${rest} more`] : []),
    ]
    return `${titles.join('\n')}\n${indent(describe(group[0]))}`
  })
  return printable(parts.join('\n\n'))
}
