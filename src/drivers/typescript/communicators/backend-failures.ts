import { constants } from 'node:os'
import type { BackendFailure, Refusal } from '../../../shared/protocol/calls.ts'
import { groupBy, ranksOf } from '../../../shared/ranks.ts'

const NCCL_REMOTE_ERROR = 6
const { ECONNRESET, ECONNREFUSED, EPIPE } = constants.errno

export interface RankBackendFailure {
  rank: number
  /** None, if the user's own code threw while it had the communicator. */
  failure: BackendFailure | undefined
}

function isLostConnection({ failure }: RankBackendFailure): boolean {
  if (failure?.origin === 'nccl') return failure.result === NCCL_REMOTE_ERROR
  if (failure?.origin === 'host') return [ECONNRESET, ECONNREFUSED, EPIPE].includes(failure.result)
  return failure?.origin === 'aborted'
}

/** Of the members that failed in one call, those that did not merely lose a peer. In rank order. */
export function ownFailures<T extends RankBackendFailure>(failures: T[]): T[] {
  const own = failures.filter((each) => !isLostConnection(each))
  return (own.length > 0 ? own : failures).toSorted((left, right) => left.rank - right.rank)
}

type Report = RankBackendFailure & { communicator: number }

/** Collects failures of the backend before any abort, which would hide those that came a moment later. */
export class BackendFailures {
  #pending: (Report & { answer: (refusal: Refusal | undefined) => void })[] = []

  get isPending(): boolean {
    return this.#pending.length > 0
  }

  has(rank: number): boolean {
    return this.#pending.some((each) => each.rank === rank)
  }

  /** Resolves to a refusal if the failure turns out to be another rank's doing. */
  add(report: Report): Promise<Refusal | undefined> {
    return new Promise((answer) => this.#pending.push({ ...report, answer }))
  }

  resolve(abort: (communicator: number, refusal: Refusal) => Promise<void>): void {
    for (const reports of groupBy(this.#pending.splice(0), ({ communicator }) => communicator)) {
      const culprits = ranksOf(ownFailures(reports))
      const refusal: Refusal = { type: 'peerFailed', culprits }
      void abort(reports[0].communicator, refusal).then(() => {
        for (const { rank, answer } of reports)
          answer(culprits.includes(rank) ? undefined : refusal)
      })
    }
  }
}
