import type { CommunicatorInfo } from '../../../shared/protocol/facts.ts'

/** What each member has reported of each communicator. */
export class CommunicatorInfos {
  readonly #byCommunicator = new Map<number | undefined, Map<number, CommunicatorInfo>>()

  set(communicator: number, rank: number, info: CommunicatorInfo): void {
    const byRank = this.#byCommunicator.get(communicator) ?? new Map<number, CommunicatorInfo>()
    this.#byCommunicator.set(communicator, byRank.set(rank, info))
  }

  /** In rank order. */
  of(communicator: number | undefined): CommunicatorInfo[] {
    return [...(this.#byCommunicator.get(communicator) ?? [])]
      .sort(([left], [right]) => left - right)
      .map(([, info]) => info)
  }
}
