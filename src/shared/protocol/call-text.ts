import { groupBy, minorityRanks, nameRanks, ranksOf } from '../ranks.ts'
import { alignColumns, indent, indentedTable } from '../text.ts'
import type {
  Absence,
  Call,
  Deadlock,
  Mismatch,
  MismatchField,
  NextCall,
  Signature,
  Transfer,
} from './calls.ts'

const TRANSFERS_SHOWN = 6

/** A piece of a call's text, and the field that it shows. */
type Piece = [text: string, field?: MismatchField]

function describeTransfer({ direction, peer, count, dtype }: Transfer): string {
  return `${direction} ${count} × ${dtype} ${direction === 'send' ? 'to' : 'from'} ${peer}`
}

function argumentsOf(call: Signature): Piece[][] {
  const transfer = call.kind === 'batch' ? undefined : call.transfers?.[0]
  const { count, dtype } = transfer ?? call
  const list: Piece[][] = []
  if (dtype && count === undefined) list.push([[dtype, 'dtype']])
  else if (dtype) list.push([[`${count}`, 'count'], [' × '], [dtype, 'dtype']])
  if (call.op) list.push([[call.op, 'op']])
  if (call.root !== undefined) list.push([[`root ${call.root}`, 'root']])
  if (call.ranks) list.push([[`[${call.ranks.join(', ')}]`, 'ranks']])
  if (call.layout) list.push([[call.layout, 'layout']])
  if (call.options) list.push([[call.options, 'options']])
  for (const field of ['counts', 'sendCounts', 'recvCounts'] as const) {
    if (call[field]) list.push([[`${field} [${call[field].join(', ')}]`, field]])
  }
  if (call.outLength !== undefined) list.push([[`out of ${call.outLength}`, 'out']])
  if (transfer) {
    list.push([[`${transfer.direction === 'send' ? 'to' : 'from'} ${transfer.peer}`]])
  } else if (call.transfers) {
    const shown = call.transfers.slice(0, TRANSFERS_SHOWN).map(describeTransfer)
    const rest = call.transfers.length - shown.length
    list.push([[shown.join(', ') + (rest > 0 ? `, and ${rest} more` : '')]])
  }
  return list
}

function piecesOf(call: Signature): Piece[] {
  const separated = argumentsOf(call).flatMap((pieces, index): Piece[] =>
    index === 0 ? pieces : [[', '], ...pieces],
  )
  return [[call.kind, 'kind'], ['('], ...separated, [')']]
}

function join(pieces: Piece[]): string {
  return pieces.map(([text]) => text).join('')
}

/** `allReduce(1024 × float32, sum)` */
export function describeSignature(call: Signature): string {
  return join(piecesOf(call))
}

export function describeCall(call: Call): string {
  return `${describeSignature(call)} on '${call.group.name}'${call.site && ` at ${call.site}`}`
}

export function describeMismatch(mismatch: Mismatch): string {
  const { ordinal, calls, culprits } = mismatch
  return `${tabulateMismatch(mismatch)}${ordinal === undefined ? '' : hintAtOtherLine(calls, culprits)}`
}

export function tabulateMismatch({ field, ordinal, detail, calls, culprits }: Mismatch): string {
  const buckets = groupBy(calls, ({ call }) => `${describeSignature(call)} ${call.site}`)
  const rows = buckets.map((bucket) => [
    nameRanks(ranksOf(bucket)),
    describeSignature(bucket[0].call),
    bucket[0].call.site,
  ])
  const lines = alignColumns(rows)

  const marked = buckets.findLastIndex(([{ rank }]) => culprits.includes(rank))
  const pieces = piecesOf(buckets.at(marked)?.[0].call ?? { kind: 'batch' })
  const before = pieces.slice(
    0,
    Math.max(
      0,
      pieces.findIndex(([, shown]) => shown === field),
    ),
  )
  const column = Math.max(...rows.map(([ranks = '']) => ranks.length)) + 2 + join(before).length
  lines.splice(marked < 0 ? lines.length : marked + 1, 0, `${' '.repeat(column)}^ ${field}`)

  const subject = ordinal === undefined ? 'a transfer' : `call ${ordinal}`
  const verb = field === 'layout' ? 'the memory layout gives wrong values in' : 'ranks disagree on'
  const headline = `${verb} ${subject} of group '${calls[0]?.call.group.name}'`
  return `${headline}${detail ? `: ${detail}` : ''}\n${indent(lines.join('\n'))}`
}

/** JavaScript drops an error that is in flight when a finally block throws, so nothing can show it. */
function hintAtOtherLine(calls: NextCall[], culprits: number[]): string {
  const bySite = groupBy(calls, ({ call }) => call.site)
  if (bySite.length === 1) return ''
  const odd = minorityRanks(bySite).filter((rank) => culprits.includes(rank))
  const subject =
    odd.length > 0 && odd.length < calls.length
      ? `The call of ${nameRanks(odd)} came from another line`
      : 'The calls came from different lines'
  return `\n${subject}. If that is a finally or catch block, an error in flight may be the reason, and this error has replaced it.`
}

const ABSENCES: Record<Absence, string> = {
  finished: 'finished',
  skipped: 'skipped the test',
  teardown: 'went on to teardown',
  split: 'went on to ncclCommSplit',
  destroy: 'went on to destroy the communicator',
}

function adviseOn({ waits, absent }: Deadlock): string {
  if (absent.some(({ reason }) => reason === 'skipped')) {
    return 'A test that makes calls must skip on every rank or on none.'
  }
  if (absent.length > 0) return 'Every member of a group must make each of its calls.'
  if (waits.every(({ call }) => call.transfers)) {
    return 'A send waits for its recv, and a batch runs whole. To exchange data, put both in one group.batch() on each rank.'
  }
  return 'A rank makes its calls one at a time, across all groups. Make them in the same order on every rank.'
}

export function describeDeadlock(deadlock: Deadlock): string {
  const { waits, absent, cycles = [] } = deadlock
  const reasons = groupBy(absent, ({ reason }) => reason).map(
    (group) => `${nameRanks(ranksOf(group))} ${ABSENCES[group[0].reason]}`,
  )
  const waiting = nameRanks(ranksOf(waits))
  const isWaiting = waits.some(({ mayHaveReturned }) => !mayHaveReturned)
  const verb = isWaiting ? `${waits.length > 1 ? 'wait' : 'waits'} in` : 'made'
  const headline =
    reasons.length > 0
      ? `${reasons.join(' and ')} without making the call that ${waiting} ${verb}`
      : [
          `${nameRanks(cycles[0] ?? ranksOf(waits))} wait for each other`,
          ...cycles.slice(1).map(nameRanks),
        ].join(', and so do ')
  const rows = groupBy(waits, ({ call, awaited }) => `${describeCall(call)} ${awaited.join()}`).map(
    (group) => [
      nameRanks(ranksOf(group)),
      `${describeSignature(group[0].call)} on '${group[0].call.group.name}'`,
      group[0].call.site,
      `${group[0].mayHaveReturned ? 'has no match on' : 'waits for'} ${nameRanks(group[0].awaited)}`,
    ],
  )
  return `${headline}\n${indentedTable(rows)}\n${adviseOn(deadlock)}`
}

export function deadlockCulprits({ waits, absent }: Deadlock): number[] {
  return ranksOf(absent.length > 0 ? absent : waits)
}
