import { groupBy, nameRanks, range, ranksOf } from '../../../shared/ranks.ts'
import type { ReportedCall, ReportedRank } from '../types.ts'
import { html, type Markup, table } from './markup.ts'

/** Where a rank's calls stop being matched: its first that was refused or is still waiting. */
function partingOf({ calls }: ReportedRank): number {
  const index = calls.findIndex(({ state }) => state === 'refused' || state === 'waiting')
  return index < 0 ? calls.length : index
}

/** With no referee to say so, it is the first place at which the lists differ. */
function uncheckedParting(ranks: ReportedRank[]): number | undefined {
  if (!ranks.some(({ calls }) => calls.some(({ state }) => state === 'unchecked'))) return undefined
  return range(Math.max(...ranks.map(({ calls }) => calls.length))).find(
    (index) =>
      new Set(ranks.map(({ calls }) => `${calls[index]?.group} ${calls[index]?.call}`)).size > 1,
  )
}

function cell(call: ReportedCall | undefined, gap: string): Markup {
  if (!call) return html`<td class="dim">${gap}</td>`
  return html`<td><code>${call.call}</code><br><small>${call.group} · ${call.site} · ${call.atMs} ms${call.state !== 'cleared' && html` · <b>${call.state}</b>`}</small></td>`
}

/** Each rank's calls in order, lined up on the point where the ranks part. Equal ranks share a column. */
export function renderTimeline(ranks: ReportedRank[], hasFailed: boolean): Markup | undefined {
  if (ranks.every(({ calls }) => calls.length === 0)) return undefined
  const common = hasFailed ? uncheckedParting(ranks) : undefined
  const columns = groupBy(ranks, ({ calls, callCount }) =>
    JSON.stringify([callCount, calls.map((call) => ({ ...call, atMs: 0 }))]),
  ).map((group) => {
    const [first] = group
    const parting = common ?? (hasFailed ? partingOf(first) : first.calls.length)
    const earlier = first.callCount - first.calls.length
    const head = html`${nameRanks(ranksOf(group))}${earlier > 0 && html` <small>after ${earlier} earlier calls</small>`}`
    return { head, before: first.calls.slice(0, parting), after: first.calls.slice(parting) }
  })
  const [depth = 0, length = 0] = (['before', 'after'] as const).map((side) =>
    Math.max(...columns.map((column) => column[side].length)),
  )
  const rows = [
    range(depth).map(
      (row) =>
        html`<tr>${columns.map(({ before }) => cell(before[row - depth + before.length], ''))}</tr>`,
    ),
    length > 0 &&
      html`<tr class="parting"><th colspan="${columns.length}">The ranks part here</th></tr>`,
    range(length).map(
      (row) =>
        html`<tr${row === 0 && html` class="differs"`}>${columns.map(({ after }) => cell(after[row], row === 0 ? 'no call' : ''))}</tr>`,
    ),
  ]
  return html`<h4>Calls</h4>${table(
    columns.map(({ head }) => head),
    rows,
  )}`
}
