import type { SentCall } from '../shared/protocol/calls.ts'
import type { ParentLink } from '../shared/protocol/messages/methods.ts'

function isSame(left: SentCall, right: SentCall): boolean {
  return (
    left.site === right.site &&
    left.kind === right.kind &&
    left.count === right.count &&
    left.dtype === right.dtype &&
    left.op === right.op &&
    left.root === right.root &&
    left.group.communicator === right.group.communicator &&
    !(left.transfers ?? right.transfers)
  )
}

/**
 * Telling the parent costs more than a single-rank call does. So repeats of one are counted, and
 * told ahead of the next message. After a crash the parent has the call, and lacks only the count.
 */
export function countingRepeats(link: ParentLink): ParentLink {
  let last: SentCall | undefined
  let repeats = 0
  const flush = (): void => {
    if (last && repeats > 0) link.tell('recordAlone', last, repeats)
    last = undefined
    repeats = 0
  }
  return {
    ask: (method, ...parameters) => {
      flush()
      return link.ask(method, ...parameters)
    },
    tell: (method, ...parameters) => {
      const call = method === 'recordAlone' ? (parameters[0] as SentCall) : undefined
      if (call && last && isSame(call, last)) {
        repeats++
        return
      }
      flush()
      last = call
      link.tell(method, ...parameters)
    },
  }
}
