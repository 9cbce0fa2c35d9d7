import type {
  BackendFailure,
  GroupLabel,
  Head,
  Refusal,
  SentLabel,
} from '../../../shared/protocol/calls.ts'
import { errorFromFailure } from '../../../shared/protocol/errors.ts'
import type {
  Clearance,
  Done,
  Ruled,
  SplitWish,
  StandingGroup,
} from '../../../shared/protocol/messages.ts'
import { groupBy, ranksOf } from '../../../shared/ranks.ts'
import { CommunicatorTable, type Entry, MOST_OPEN } from './communicator-table.ts'
import type { Crew, Order } from '../rank-processes.ts'
import { Loss, setupFault } from '../ranks-lost.ts'

interface RankFailure {
  rank: number
  failure: BackendFailure
}

/** Opens, reuses and closes communicators, always on all their members at once. */
export class Groups {
  readonly #crew: Crew
  readonly #table = new CommunicatorTable()
  readonly #standing = new Map<
    string,
    { group: StandingGroup; opened: Promise<void>; id?: number }
  >()
  /** Why each communicator that was aborted since the last tidying was. */
  readonly #aborted = new Map<number, { refusal: Refusal; done: Promise<unknown> }>()

  constructor(crew: Crew) {
    this.#crew = crew
  }

  /** The answers for heads that agree, making the groups that they ask for. */
  grant(heads: Head[], payloads: unknown[]): Promise<Ruled<Clearance>[]> | Ruled<Clearance>[] {
    const call = heads[0]?.call
    if (call?.kind === 'newGroup') {
      return this.#newGroup(
        heads,
        (call.ranks ?? []).flatMap((rank) => call.group.ranks[rank] ?? []),
      )
    }
    if (call?.kind === 'split' || call?.kind === 'mesh' || call?.kind === 'withCommunicator')
      return this.#split(heads, call.group.communicator, payloads as SplitWish[])
    const clearance = payloads.some((payload) => payload !== undefined) ? { payloads } : {}
    return heads.map(() => clearance)
  }

  /** Opens a fixture's group, once. If that fails the world cannot start. */
  stand(group: StandingGroup): Promise<void> {
    const standing = this.#standing.get(group.key) ?? { group, opened: this.#openStanding(group) }
    this.#standing.set(group.key, standing)
    return standing.opened
  }

  labelOf(group: SentLabel): GroupLabel {
    return { ...group, ranks: this.#table.membersOf(group.communicator) ?? this.#crew.ranks }
  }

  standingId(key: string): number | undefined {
    return this.#standing.get(key)?.id
  }

  release(rank: number, id: number, isReusable: boolean): void {
    const entry = this.#table.get(id)
    if (!entry) return
    entry.holders.delete(rank)
    if (!isReusable) entry.retirement ??= 'destroyed'
    else
      for (const [key, standing] of this.#standing)
        if (standing.id === id) this.#standing.delete(key)
  }

  retire(id: number, refusal: Refusal): void {
    const entry = this.#table.get(id)
    if (entry && typeof entry.retirement !== 'object') entry.retirement = refusal
  }

  abortedBy(id: number): Refusal | undefined {
    return this.#aborted.get(id)?.refusal
  }

  /** Aborts now, and does not reject. */
  abort(id: number, refusal: Refusal, timeoutMs?: number): Promise<unknown> {
    const entry = this.#table.get(id)
    if (entry) {
      this.#table.remove(id)
      const done = this.#crew
        .order({
          ranks: entry.ranks,
          label: 'the abort of a communicator',
          timeoutMs,
          ask: (link) => link.ask('close', [id], refusal),
        })
        .catch(() => {})
      this.#aborted.set(id, { refusal, done })
    }
    return this.#aborted.get(id)?.done ?? Promise.resolve()
  }

  get isTidy(): boolean {
    return this.#aborted.size === 0 && this.#table.findSpent().length === 0
  }

  /** Between tests: closes what has ended, and reopens the fixtures' groups among it. */
  async tidy(): Promise<void> {
    for (const { done } of this.#aborted.values()) await done
    this.#aborted.clear()
    for (const { id, ranks, retirement } of this.#table.sweep()) {
      const refusal = typeof retirement === 'object' ? retirement : undefined
      await this.#crew.order({
        ranks,
        label: 'the teardown of a communicator',
        ask: (link) => link.ask('close', [id], refusal),
      })
    }
    for (const standing of this.#standing.values()) {
      if (standing.id !== undefined && !this.#table.get(standing.id))
        standing.opened = this.#openStanding(standing.group)
      await standing.opened
    }
  }

  async #openStanding(group: StandingGroup): Promise<void> {
    const idle = this.#table.findIdle(group.ranks, 'connect')
    const entry = idle ? this.#table.take(idle) : this.#table.add(group.ranks, 'connect')
    const failed = await (idle
      ? undefined
      : this.#connect(entry, `the start of group '${group.name}'`))
    if (failed) {
      const message = `Group '${group.name}' could not start. ${errorFromFailure(failed.failure).message}`
      this.#crew.lose(new Loss([setupFault(message, [failed.rank])], { isFinal: true }))
    }
    if (this.#crew.loss) throw this.#crew.loss
    const standing = this.#standing.get(group.key)
    if (standing) standing.id = entry.id
    for (const rank of group.ranks) this.#crew.link(rank).tell('appoint', group, entry.id)
  }

  async #newGroup(heads: Head[], ranks: number[]): Promise<Ruled<Clearance>[]> {
    const idle = this.#table.findIdle(ranks, 'connect')
    const limit = idle ? undefined : this.#checkRoom(ranks)
    if (limit) return heads.map(() => ({ refusal: limit }))
    const entry = idle ? this.#table.take(idle) : this.#table.add(ranks, 'connect')
    return this.#answer(
      heads,
      [entry],
      [],
      idle ? undefined : await this.#connect(entry, 'newGroup()'),
    )
  }

  async #split(heads: Head[], parent: number, wishes: SplitWish[]): Promise<Ruled<Clearance>[]> {
    const seats = heads.map(({ rank }, index) => ({
      rank,
      wish: wishes[index] ?? { color: null, key: 0 },
    }))
    const parts = groupBy(
      seats.filter(({ wish }) => wish.color !== null),
      ({ wish }) => wish.color,
    ).map((part) =>
      part.toSorted((left, right) => left.wish.key - right.wish.key).map(({ rank }) => rank),
    )
    const origin = wishes[0]?.isBlocking ? 'loan' : 'split'
    const idle = parts.flatMap((ranks) => this.#table.findIdle(ranks, origin) ?? [])
    if (idle.length === parts.length)
      return this.#answer(
        heads,
        idle.map((entry) => this.#table.take(entry)),
        [],
        undefined,
      )
    const limit = this.#checkRoom(parts.flat())
    if (limit) return heads.map(() => ({ refusal: limit }))

    const entries = parts.map((ranks) => this.#table.add(ranks, origin))
    const failed = await this.#untilFirstFailure({
      ranks: ranksOf(seats),
      label: 'split()',
      ask: (link, rank) => {
        const entry = entries.find(({ ranks }) => ranks.includes(rank))
        const wish = seats.find((seat) => seat.rank === rank)?.wish ?? { color: null, key: 0 }
        return link.ask('split', parent, entry?.id ?? this.#table.newId(), entry?.ranks ?? [], wish)
      },
    })
    return this.#answer(heads, entries, [parent], failed)
  }

  #answer(
    heads: Head[],
    made: Entry[],
    alsoDamaged: number[],
    failed: RankFailure | undefined,
  ): Ruled<Clearance>[] {
    if (!failed)
      return heads.map(({ rank }) => ({
        communicator: made.find(({ ranks }) => ranks.includes(rank))?.id,
      }))
    const damaged = [...alsoDamaged, ...made.map(({ id }) => id)]
    const earlier = damaged.map((id) => this.abortedBy(id)).find(Boolean)
    const refusal: Refusal = earlier ?? { type: 'peerFailed', culprits: [failed.rank] }
    for (const id of damaged) void this.abort(id, refusal)
    return heads.map(({ rank }) => ({
      refusal:
        rank === failed.rank && !earlier ? { type: 'backend', failure: failed.failure } : refusal,
    }))
  }

  #checkRoom(ranks: number[]): Refusal | undefined {
    const rank = this.#table.findFullRank(ranks)
    if (rank === undefined) return undefined
    const message = `Rank ${rank} already has ${MOST_OPEN} communicators, which is the limit. They are freed between tests, so spread the groups over several.`
    return { type: 'limit', message }
  }

  async #connect({ id, ranks }: Entry, label: string): Promise<RankFailure | undefined> {
    // The id names a listening socket, which must be in a process that lives as long as the group.
    const [leader = 0] = ranks
    const [made] = await this.#crew.order({
      ranks: [leader],
      label,
      ask: (link) => link.ask('makeUniqueId'),
    })
    if (!made || 'failure' in made) return made && { rank: leader, failure: made.failure }
    if (!this.#table.get(id)) return undefined
    return this.#untilFirstFailure({
      ranks,
      label,
      ask: (link) => link.ask('connect', id, ranks, made.value),
    })
  }

  /** When one rank fails to join, the others would wait for it for ever. */
  #untilFirstFailure(order: Order<Done>): Promise<RankFailure | undefined> {
    return new Promise((resolve, reject) => {
      const ask: Order<void>['ask'] = async (link, rank) => {
        const done = await order.ask(link, rank)
        if ('failure' in done) resolve({ rank, failure: done.failure })
      }
      this.#crew.order({ ...order, ask }).then(() => resolve(undefined), reject)
    })
  }
}
