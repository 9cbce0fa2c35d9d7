import { shortenInstalled } from '../../../shared/parsers/python.ts'
import type { Refusal } from '../../../shared/protocol/calls.ts'
import type { RankCalls, ReportedCall } from '../../../shared/protocol/reported-calls.ts'
import {
  ascending,
  groupBy,
  nameRanks,
  type NonEmpty,
  range,
  ranksOf,
} from '../../../shared/ranks.ts'
import { plural } from '../../../shared/text.ts'
import { badge, html, type Markup, table } from './markup.ts'
import { foldRanks, showDuration } from './rows.ts'

/** Side by side. More would not fit a laptop's screen. */
const COLUMNS_SHOWN = 4
/** Of the calls before those that matter. */
const EARLIER_ROWS_SHOWN = 8

const NOT_MADE: Record<Refusal['type'], string> = {
  mismatch: 'refused',
  deadlock: 'refused',
  limit: 'refused',
  peerFailed: 'not made, since a rank had failed',
  aborted: 'not made, since its group was aborted',
  backend: 'not made, since the backend had failed',
}

interface Column {
  ranks: NonEmpty<RankCalls>
  calls: ReportedCall[]
}

function keyOf({ callCount, calls }: RankCalls): string {
  return JSON.stringify([callCount, calls.map((call) => ({ ...call, atMs: 0 }))])
}

/** With `to rank+1` for `to 4` on rank 3, so that the ranks of a ring read alike. */
function countPeersFrom(own: RankCalls, size: number): RankCalls {
  const offset = (_: string, word: string, peer: string): string => {
    const ahead = (Number(peer) - own.rank + size) % size
    return `${word} rank${ahead > size / 2 ? ahead - size : `+${ahead}`}`
  }
  const calls = own.calls.map((each) =>
    each.group === 'world'
      ? { ...each, call: each.call.replace(/\b(to|from) (\d+)/g, offset) }
      : each,
  )
  return { ...own, calls }
}

/** Ranks that made the same calls share a column, and failing ranks come first. */
function findColumns(ranks: RankCalls[]): Column[] {
  const relative = (own: RankCalls): RankCalls => countPeersFrom(own, ranks.length)
  return foldRanks(ranks).flatMap((inState) =>
    groupBy(groupBy(inState, keyOf), (same) =>
      same.length > 1 ? same : keyOf(relative(same[0])),
    ).map((alike) => {
      const [[first]] = alike
      return {
        ranks: alike.flat() as Column['ranks'],
        calls: (alike.length > 1 ? relative(first) : first).calls,
      }
    }),
  )
}

function renderCall({ ranks: [{ callCount }], calls }: Column, index: number): Markup | undefined {
  const each = calls[index]
  if (!each) return undefined
  const { call, group, site, state, refusal, atMs, isCause } = each
  const remark =
    state === 'waiting'
      ? 'still waiting'
      : state === 'refused' && (refusal ? NOT_MADE[refusal] : 'not made')
  const facts = [group, shortenInstalled(site), `at ${showDuration(atMs)}`].filter(Boolean)
  return html`<td${!isCause && html` class="uninvolved"`}><span class="number">${callCount - calls.length + index + 1}</span> <code>${call}</code><br><small>${facts.join(' · ')}${remark && html` · <b>${remark}</b>`}</small></td>`
}

/** The index of the call that stands where `parting` does in `other`. Most of the calls before the two are then equal. */
function findCounterpart(own: Column, other: Column, parting: number): number {
  const firstNumber = ({ ranks, calls }: Column): number => ranks[0].callCount - calls.length
  const byNumber = firstNumber(other) + parting - firstNumber(own)
  const countEqual = (origin: number): number =>
    other.calls.filter(({ call, site }, index) => {
      const each = own.calls[index - parting + origin]
      return each?.site === site && (each.call === call || index === parting)
    }).length
  const ranked = range(own.calls.length + 1).map((origin) => ({
    origin,
    equal: countEqual(origin),
    distance: Math.abs(origin - byNumber),
  }))
  return (
    ranked.sort((left, right) => right.equal - left.equal || left.distance - right.distance)[0]
      ?.origin ?? 0
  )
}

/** Columns line up on the calls that failed the test, or with none by number. For each, the index that falls on row 0. */
function findOrigins(columns: Column[]): number[] {
  const partingOf = ({ calls }: Column): number => calls.findIndex(({ isCause }) => isCause)
  const involved = columns.find((column) => partingOf(column) >= 0)
  const most = Math.max(...columns.map(({ ranks }) => ranks[0].callCount))
  return columns.map((column) => {
    const { ranks, calls } = column
    if (!involved) return calls.length + most - ranks[0].callCount
    if (partingOf(column) >= 0) return partingOf(column)
    return ranks[0].state === 'fail'
      ? calls.length
      : findCounterpart(column, involved, partingOf(involved))
  })
}

function renderColumns(columns: Column[]): Markup {
  const origins = findOrigins(columns)
  const offsets = ascending(
    columns.flatMap(({ calls }, index) => calls.map((_, call) => call - (origins[index] ?? 0))),
  )
  const renderRow = (offset: number): Markup => {
    const cells = columns.map((column, index) => {
      const isMissing = offset === 0 && column.ranks[0].state === 'fail'
      return (
        renderCall(column, (origins[index] ?? 0) + offset) ??
        html`<td class="dim">${isMissing && 'no call'}</td>`
      )
    })
    return offset === 0
      ? html`<tr class="parting"><th colspan="${columns.length}">The ranks part here</th></tr><tr class="differs">${cells}</tr>`
      : html`<tr>${cells}</tr>`
  }
  const heads = columns.map(
    ({ ranks }) => html`${nameRanks(ranksOf(ranks))} ${badge(ranks[0].state)}`,
  )
  const rows = offsets.map(renderRow)
  const earlier = rows.splice(0, offsets.filter((offset) => offset < 0).length - EARLIER_ROWS_SHOWN)
  return html`${earlier.length > 0 && html`<details class="rest"><summary>${plural(earlier.length, 'earlier call')}</summary>${table(heads, earlier)}</details>`}${table(heads, rows)}`
}

export function renderTimeline(ranks: RankCalls[]): Markup | undefined {
  if (ranks.every(({ calls }) => calls.length === 0)) return undefined
  const hasCause = ({ calls }: Column): boolean => calls.some(({ isCause }) => isCause)
  const weigh = (column: Column): number =>
    2 * Number(column.ranks[0].state === 'fail') + Number(hasCause(column))
  const columns = findColumns(ranks).sort((left, right) => weigh(right) - weigh(left))
  const tables = range(Math.ceil(columns.length / COLUMNS_SHOWN)).map((part) =>
    renderColumns(columns.slice(part * COLUMNS_SHOWN, (part + 1) * COLUMNS_SHOWN)),
  )
  const rest = ranksOf(columns.slice(COLUMNS_SHOWN).flatMap((column) => column.ranks))
  return html`<div class="calls"><h4>Calls <small>numbered on each rank, over all its groups</small></h4>${tables[0]}${rest.length > 0 && html`<details class="rest"><summary>The calls of ${nameRanks(rest)}</summary>${tables.slice(1)}</details>`}</div>`
}
