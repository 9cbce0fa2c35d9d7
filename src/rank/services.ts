import { AsyncResource } from 'node:async_hooks'
import type { Variant } from '../shared/protocol/facts.ts'
import type { FixtureGroup } from '../shared/protocol/messages/backend.ts'
import { range } from '../shared/ranks.ts'
import { RankDevice } from './comm/buffers/device.ts'
import { Group } from './comm/groups/group.ts'
import { checkRankList } from './comm/groups/layout.ts'
import { NonMemberGroup } from './comm/groups/non-member.ts'
import { type Assertions, guardEquality } from './comm/matchers/equality.ts'
import { compareAcrossRanks } from './comm/matchers/rank-comparison.ts'
import { compareBuffer, type Comparison } from './comm/matchers/value-comparison.ts'
import type { Device, NonMember, ProcessGroup } from './comm/types.ts'
import { describeBackend, isProgramGroup } from './programs/result.ts'
import type { LaunchResult } from './programs/types.ts'
import type { Rank } from './rank.ts'

/** What the fixtures and matchers ask of their rank. */
export class RankServices {
  readonly rank: number
  readonly worldSize: number
  readonly variant: Variant
  /** The runner class, for the module that Vitest imports it from. */
  readonly Runner: unknown

  readonly #rank: Rank
  #device: Device | undefined
  #isEqualityGuarded = false

  constructor(rank: Rank, Runner: unknown) {
    this.rank = rank.config.rank
    this.worldSize = rank.config.worldSize
    this.variant = Object.freeze(rank.config.variant)
    this.Runner = Runner
    this.#rank = rank
  }

  async device(): Promise<Device> {
    if (!this.#device) await this.#offTheClock(this.#rank.parent.ask('needDevice'))
    this.#device ??= new RankDevice(this.#rank.started)
    return this.#device
  }

  world(): Promise<ProcessGroup> {
    return this.#fixtureGroup({
      key: 'world',
      name: 'world',
      ranks: range(this.worldSize),
    }) as Promise<ProcessGroup>
  }

  solo(): Promise<ProcessGroup> {
    return this.#fixtureGroup({
      key: `solo ${this.rank}`,
      name: 'solo',
      ranks: [this.rank],
    }) as Promise<ProcessGroup>
  }

  /** `copy` tells apart fixtures with the same members, which must not share a communicator. */
  subgroup(
    list: unknown,
    name: string | undefined,
    copy: number,
  ): Promise<ProcessGroup | NonMember> {
    const ranks = checkRankList(list, this.worldSize)
    return this.#fixtureGroup({
      key: `subgroup ${ranks.join()} ${copy}`,
      name: name ?? `world[${ranks.join()}]`,
      ranks,
    })
  }

  sharedDir(): Promise<string> {
    return this.#rank.parent.ask('needSharedDir')
  }

  requires(given: unknown, options: unknown): Promise<void> {
    const { activity, parent } = this.#rank
    const round = activity.round
    return activity.perform(async (site) => {
      // Few tests use it, and it brings a parser of version ranges along.
      const { checkRequirements, findUnmet } = await import('./requirements.ts')
      const { backend, minRanks, ...rest } = checkRequirements(given, options)
      // What the plan alone can refute takes no GPU.
      let unmet = findUnmet({ backend, minRanks }, await parent.ask('survey'))
      if (unmet.length === 0 && Object.values(rest).some((value) => value !== undefined)) {
        await (rest.capabilities ? this.world() : this.device())
        unmet = findUnmet(rest, await parent.ask('survey'))
      }
      const { optional } = (options ?? {}) as { optional?: boolean }
      if (unmet.length > 0) round?.unmet(unmet, { optional, site })
    })
  }

  /** Runs a file-scoped fixture, so that what it makes outlives the test that first used it. */
  runAsFile<T>(body: (bind: <F extends () => unknown>(later: F) => F) => T): T {
    const { activity, fileOwner } = this.#rank
    const run = (): T => body((later) => AsyncResource.bind(later))
    return fileOwner ? activity.runAs({ owner: fileOwner }, run) : run()
  }

  /** Makes a matcher's promise count for its test even if nobody awaits it. */
  track<T>(work: Promise<T>): Promise<T> {
    return this.#rank.activity.perform(() => work)
  }

  /** Kept ranks may evaluate the fixtures many times, and Vitest only once. */
  guardEquality(assertions: Assertions): void {
    if (!this.#isEqualityGuarded) guardEquality(assertions)
    this.#isEqualityGuarded = true
  }

  compareBuffer(received: unknown, expected: unknown, options: unknown): Promise<Comparison> {
    return this.#rank.activity.perform(() => compareBuffer(received, expected, options))
  }

  compareAcrossRanks(received: unknown, group: unknown): Promise<Comparison> {
    const { activity, fixtureGroups } = this.#rank
    return activity.perform(async (site) => {
      if (group === undefined && !fixtureGroups.has('world')) await this.world()
      const membership = Group.check('group', group ?? this.#facade('world'))
      return compareAcrossRanks(received, membership, site)
    })
  }

  launch(command: unknown, options: unknown): Promise<LaunchResult> {
    return this.#rank.launcher.launch(command, options)
  }

  /** A live group's backend as its communicator gave it, or a program's group's as the probe saw it. */
  describeGroup(group: unknown): {
    name: string
    ranks: readonly number[]
    type: string
    found: string
  } {
    if (isProgramGroup(group))
      return { ...group, type: group.backend.type, found: describeBackend(group) }
    const membership = Group.check('The subject of toBeBackedBy()', group)
    const {
      name,
      communicator,
      backend: { type, version, library },
    } = membership
    membership.mention()
    return { name, ranks: communicator.ranks, type, found: `'${type}' (${version}, ${library})` }
  }

  async #fixtureGroup(group: FixtureGroup): Promise<ProcessGroup | NonMember> {
    if (!this.#rank.fixtureGroups.has(group.key))
      await this.#offTheClock(this.#rank.parent.ask('needGroup', group))
    return group.ranks.includes(this.rank)
      ? this.#facade(group.key)
      : new NonMemberGroup(group.name, group.ranks)
  }

  #facade(key: string): ProcessGroup {
    const { fixtureGroups } = this.#rank
    const first = fixtureGroups.get(key)
    if (!first) throw new Error(`The parent did not open the group '${key}'.`)
    return new Group(() => fixtureGroups.get(key) ?? first, { isWorld: key === 'world' })
  }

  /** Starting a world, or waiting for a GPU, is not the test's time. */
  async #offTheClock(work: Promise<void>): Promise<void> {
    const restart = this.#rank.clock.stop()
    try {
      await work
    } finally {
      restart()
    }
  }
}
