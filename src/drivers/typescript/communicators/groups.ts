import { AwakeTimer } from '../../../engine/awake-time.ts'
import { PATIENCE_MS } from '../../../engine/world/peer-wait.ts'
import type { RankRequest } from '../../../engine/world/rank-processes.ts'
import { setupFault } from '../../../engine/world/ranks-lost.ts'
import type {
  BackendFailure,
  GroupLabel,
  NextCall,
  Refusal,
  SentLabel,
} from '../../../shared/protocol/calls.ts'
import { errorFromFailure } from '../../../shared/protocol/errors.ts'
import type {
  Clearance,
  Done,
  FixtureGroup,
  OrRefusal,
  SplitRequest,
} from '../../../shared/protocol/messages/backend.ts'
import type { RankMethods } from '../../../shared/protocol/messages/methods.ts'
import { groupBy, ranksOf } from '../../../shared/ranks.ts'
import type { NodeRanks } from '../node-ranks.ts'
import { ownFailures } from './backend-failures.ts'
import { CommunicatorInfos } from './communicator-infos.ts'
import { CommunicatorTable, type Entry, MOST_OPEN } from './communicator-table.ts'

interface RankFailure {
  rank: number
  failure: BackendFailure
}

/** Opens, reuses and closes communicators, always on all their members at once. */
export class Groups {
  readonly infos = new CommunicatorInfos()
  readonly #processes: NodeRanks
  readonly #table = new CommunicatorTable()
  readonly #fixtureGroups = new Map<
    string,
    { group: FixtureGroup; opened?: Promise<void>; id?: number }
  >()
  /** Why each communicator was aborted, since the last call of `recycle`. */
  readonly #aborted = new Map<number, { refusal: Refusal; done: Promise<unknown> }>()

  constructor(processes: NodeRanks) {
    this.#processes = processes
  }

  /** The replies to calls that match, after making any groups that they ask for. */
  grant(
    nextCalls: NextCall[],
    payloads: unknown[],
  ): Promise<OrRefusal<Clearance>[]> | OrRefusal<Clearance>[] {
    const call = nextCalls[0]?.call
    if (call?.kind === 'newGroup') {
      return this.#newGroup(
        nextCalls,
        (call.ranks ?? []).flatMap((rank) => call.group.ranks[rank] ?? []),
      )
    }
    if (call?.kind === 'split' || call?.kind === 'mesh' || call?.kind === 'withCommunicator')
      return this.#split(nextCalls, call.group.communicator, payloads as SplitRequest[])
    const clearance = payloads.some((payload) => payload !== undefined) ? { payloads } : {}
    return nextCalls.map(() => clearance)
  }

  /** Opens a fixture's group, once. If that fails the world cannot start. */
  openFixtureGroup(group: FixtureGroup): Promise<void> {
    const fixtureGroup = this.#fixtureGroups.get(group.key) ?? { group }
    this.#fixtureGroups.set(group.key, fixtureGroup)
    fixtureGroup.opened ??= this.#connectFixtureGroup(group)
    return fixtureGroup.opened
  }

  labelOf(group: SentLabel): GroupLabel {
    return { ...group, ranks: this.#table.membersOf(group.communicator) ?? this.#processes.ranks }
  }

  fixtureGroupId(key: string): number | undefined {
    return this.#fixtureGroups.get(key)?.id
  }

  release(rank: number, id: number, isReusable: boolean): void {
    const entry = this.#table.get(id)
    if (!entry) return
    entry.holders.delete(rank)
    if (!isReusable) entry.retirement ??= 'destroyed'
    else
      for (const [key, fixtureGroup] of this.#fixtureGroups)
        if (fixtureGroup.id === id) this.#fixtureGroups.delete(key)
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
      const done = this.#processes
        .askAll({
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

  get hasNothingToRecycle(): boolean {
    return this.#aborted.size === 0 && this.#table.findSpent().length === 0
  }

  /** Between tests: closes what has ended, and reopens the fixtures' groups among it. */
  async recycle(): Promise<void> {
    for (const { done } of this.#aborted.values()) await done
    this.#aborted.clear()
    for (const { id, ranks, retirement } of this.#table.sweep()) {
      const refusal = typeof retirement === 'object' ? retirement : undefined
      await this.#processes.askAll({
        ranks,
        label: 'the teardown of a communicator',
        ask: (link) => link.ask('close', [id], refusal),
      })
    }
    for (const fixtureGroup of this.#fixtureGroups.values()) {
      if (fixtureGroup.id !== undefined && !this.#table.get(fixtureGroup.id))
        fixtureGroup.opened = this.#connectFixtureGroup(fixtureGroup.group)
      await fixtureGroup.opened
    }
  }

  async #connectFixtureGroup(group: FixtureGroup): Promise<void> {
    const idle = this.#table.findIdle(group.ranks, 'connect')
    const entry = idle ? this.#table.take(idle) : this.#table.add(group.ranks, 'connect')
    const label = `the start of group '${group.name}'`
    const failed = idle ? [] : await this.#connect(entry, { label })
    const faults = failed.map(({ rank, failure }) =>
      setupFault(`Group '${group.name}' could not start. ${errorFromFailure(failure).message}`, [
        rank,
      ]),
    )
    if (faults.length > 0) await this.#processes.failToStart(faults)
    if (this.#processes.lostError) throw this.#processes.lostError
    const fixtureGroup = this.#fixtureGroups.get(group.key)
    if (fixtureGroup) fixtureGroup.id = entry.id
    for (const rank of group.ranks)
      this.#processes.link(rank).tell('assignFixtureGroup', group, entry.id)
  }

  async #newGroup(nextCalls: NextCall[], ranks: number[]): Promise<OrRefusal<Clearance>[]> {
    const idle = this.#table.findIdle(ranks, 'connect')
    const limit = idle ? undefined : this.#checkRoom(ranks)
    if (limit) return nextCalls.map(() => ({ refusal: limit }))
    const entry = idle ? this.#table.take(idle) : this.#table.add(ranks, 'connect')
    return this.#answer(
      nextCalls,
      [entry],
      [],
      idle ? [] : await this.#connect(entry, { label: 'newGroup()', isPartOfCall: true }),
    )
  }

  async #split(
    nextCalls: NextCall[],
    parent: number,
    requests: SplitRequest[],
  ): Promise<OrRefusal<Clearance>[]> {
    const members = nextCalls.map(({ rank }, index) => ({
      rank,
      request: requests[index] ?? { color: null, key: 0 },
    }))
    const parts = groupBy(
      members.filter(({ request }) => request.color !== null),
      ({ request }) => request.color,
    ).map((part) =>
      part.toSorted((left, right) => left.request.key - right.request.key).map(({ rank }) => rank),
    )
    const origin = requests[0]?.isBlocking ? 'loan' : 'split'
    const idle = parts.flatMap((ranks) => this.#table.findIdle(ranks, origin) ?? [])
    if (idle.length === parts.length)
      return this.#answer(
        nextCalls,
        idle.map((entry) => this.#table.take(entry)),
        [],
        [],
      )
    const limit = this.#checkRoom(parts.flat())
    if (limit) return nextCalls.map(() => ({ refusal: limit }))

    const entries = parts.map((ranks) => this.#table.add(ranks, origin))
    const failed = await this.#collectFailures({
      ranks: ranksOf(members),
      label: 'split()',
      isPartOfCall: true,
      ask: (link, rank) => {
        const entry = entries.find(({ ranks }) => ranks.includes(rank))
        const request = members.find((member) => member.rank === rank)?.request ?? {
          color: null,
          key: 0,
        }
        return link.ask(
          'split',
          parent,
          entry?.id ?? this.#table.newId(),
          entry?.ranks ?? [],
          request,
        )
      },
    })
    return this.#answer(nextCalls, entries, [parent], failed)
  }

  #answer(
    nextCalls: NextCall[],
    made: Entry[],
    alsoDamaged: number[],
    failed: RankFailure[],
  ): OrRefusal<Clearance>[] {
    if (failed.length === 0)
      return nextCalls.map(({ rank }) => ({
        communicator: made.find(({ ranks }) => ranks.includes(rank))?.id,
      }))
    const damaged = [...alsoDamaged, ...made.map(({ id }) => id)]
    const earlier = damaged.map((id) => this.abortedBy(id)).find(Boolean)
    const refusal: Refusal = earlier ?? { type: 'peerFailed', culprits: ranksOf(failed) }
    for (const id of damaged) void this.abort(id, refusal)
    return nextCalls.map(({ rank }) => {
      const failure = failed.find((each) => each.rank === rank)?.failure
      return { refusal: failure && !earlier ? { type: 'backend', failure } : refusal }
    })
  }

  #checkRoom(ranks: number[]): Refusal | undefined {
    const rank = this.#table.findFullRank(ranks)
    if (rank === undefined) return undefined
    const message = `Rank ${rank} already has ${MOST_OPEN} communicators, which is the limit. They are freed between tests, so spread the groups over several.`
    return { type: 'limit', message }
  }

  async #connect(
    { id, ranks }: Entry,
    purpose: Pick<RankRequest<RankMethods, Done>, 'label' | 'isPartOfCall'>,
  ): Promise<RankFailure[]> {
    // The id names a listening socket, which must be in a process that lives as long as the group.
    const [leader = 0] = ranks
    const [made] = await this.#processes.askAll({
      ranks: [leader],
      ...purpose,
      ask: (link) => link.ask('makeUniqueId'),
    })
    if (!made || 'failure' in made) return made ? [{ rank: leader, failure: made.failure }] : []
    if (!this.#table.get(id)) return []
    return this.#collectFailures({
      ranks,
      ...purpose,
      ask: (link) => link.ask('connect', id, ranks, made.value),
    })
  }

  /** When one rank fails to join, the others get a moment to fail too. They may also wait for ever. */
  #collectFailures(request: RankRequest<RankMethods, Done>): Promise<RankFailure[]> {
    return new Promise((resolve, reject) => {
      const failures: RankFailure[] = []
      let timer: AwakeTimer | undefined
      const finish = (): void => resolve(ownFailures(failures))
      const ask: RankRequest<RankMethods, void>['ask'] = async (link, rank) => {
        const done = await request.ask(link, rank)
        if (!('failure' in done)) return
        failures.push({ rank, failure: done.failure })
        timer ??= new AwakeTimer(PATIENCE_MS, finish)
      }
      void this.#processes
        .askAll({ ...request, ask })
        .then(finish, reject)
        .then(() => timer?.clear())
    })
  }
}
