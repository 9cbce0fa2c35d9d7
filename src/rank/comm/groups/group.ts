import { checkCount } from '../../../shared/checks.ts'
import type { DType } from '../../../shared/protocol/calls.ts'
import type { BackendInfo } from '../../../shared/protocol/facts.ts'
import { nameRanks } from '../../../shared/ranks.ts'
import { show } from '../../../shared/text.ts'
import type { CallSite } from '../call-site.ts'
import * as collectives from '../calls/collectives.ts'
import { checkMeasurement, measure } from '../calls/measure.ts'
import { packObject, unpackObject } from '../calls/objects.ts'
import { checkPeer, type GroupMember, type Plan } from '../calls/plan.ts'
import { planBatch, planTransfer } from '../calls/transfers.ts'
import type {
  DeviceBuffer,
  DeviceComm,
  DeviceWindow,
  Measurement,
  NonMember,
  ProcessGroup,
} from '../types.ts'
import { createDeviceComm, registerWindow } from './device-api.ts'
import { withCommunicator } from './lending.ts'
import { Membership } from './membership.ts'
import { NonMemberGroup, notAMember } from './non-member.ts'
import * as subgroups from './subgroups.ts'
import { findTransports } from './transports.ts'

function handleFor(joined: Membership | NonMemberGroup): ProcessGroup | NonMember {
  return joined instanceof Membership ? new Group(() => joined) : joined
}

export class Group implements ProcessGroup {
  readonly isMember = true
  readonly name: string
  readonly rank: number
  readonly size: number
  readonly ranks: readonly number[]

  /** A fixture's group is the same object all through a file, over whichever membership is current. */
  readonly #membership: () => Membership
  readonly #isWorld: boolean
  /** Set while `measure` is learning which call to time. */
  #captured: (() => Plan<unknown>)[] | undefined

  constructor(membership: () => Membership, { isWorld = false } = {}) {
    const { name, communicator } = membership()
    this.name = name
    this.rank = communicator.rank
    this.size = communicator.size
    this.ranks = communicator.ranks
    this.#membership = membership
    this.#isWorld = isWorld
  }

  /** The live membership behind something that a user says is a group. */
  static check(name: string, value: unknown): Membership {
    if (value instanceof NonMemberGroup) throw notAMember(value, 'it here')
    if (!(value instanceof Group))
      throw new TypeError(`${name} must be a process group, but is ${show(value)}.`)
    const membership = value.#membership()
    membership.checkAlive()
    return membership
  }

  get backend(): BackendInfo {
    return this.#membership().backend
  }

  toGroupRank(worldRank: number): number {
    const rank = this.ranks.indexOf(checkCount('worldRank', worldRank))
    if (rank >= 0) return rank
    throw new RangeError(
      `World rank ${worldRank} is not in group '${this.name}', which has ${nameRanks(this.ranks)}.`,
    )
  }

  toWorldRank(groupRank: number): number {
    return this.ranks[checkPeer('groupRank', groupRank, this)] ?? -1
  }

  allReduce<T extends DType>(x: DeviceBuffer<T>, options?: unknown): Promise<DeviceBuffer<T>> {
    return this.#issue(() => collectives.planAllReduce(x, options))
  }

  reduce<T extends DType>(x: DeviceBuffer<T>, options: unknown): Promise<DeviceBuffer<T>> {
    return this.#issue((member) => collectives.planReduce(member, x, options))
  }

  broadcast<T extends DType>(x: DeviceBuffer<T>, options: unknown): Promise<DeviceBuffer<T>> {
    return this.#issue((member) => collectives.planBroadcast(member, x, options))
  }

  allGather<T extends DType>(x: DeviceBuffer<T>, options?: unknown): Promise<DeviceBuffer<T>> {
    return this.#issue((member) => collectives.planAllGather(member, x, options))
  }

  reduceScatter<T extends DType>(x: DeviceBuffer<T>, options?: unknown): Promise<DeviceBuffer<T>> {
    return this.#issue((member) => collectives.planReduceScatter(member, x, options))
  }

  allToAll<T extends DType>(x: DeviceBuffer<T>, options?: unknown): Promise<DeviceBuffer<T>> {
    return this.#issue((member) => collectives.planAllToAll(member, x, options))
  }

  gather<T extends DType>(
    x: DeviceBuffer<T>,
    options: unknown,
  ): Promise<DeviceBuffer<T> | undefined> {
    return this.#issue((member) => collectives.planGather(member, x, options))
  }

  scatter<T extends DType>(into: DeviceBuffer<T>, options: unknown): Promise<DeviceBuffer<T>> {
    return this.#issue((member) => collectives.planScatter(member, into, options))
  }

  send<T extends DType>(x: DeviceBuffer<T>, options: unknown): Promise<DeviceBuffer<T>> {
    return this.#issue((member) => planTransfer(member, 'send', x, options))
  }

  recv<T extends DType>(x: DeviceBuffer<T>, options: unknown): Promise<DeviceBuffer<T>> {
    return this.#issue((member) => planTransfer(member, 'recv', x, options))
  }

  batch(build: unknown): Promise<void> {
    return this.#issue((member) => planBatch(member, build))
  }

  barrier(): Promise<void> {
    return this.#perform((membership, site) => {
      const scratch = membership.member(membership.context.activity.owner()).allocate('uint8', 1)
      const done = membership.issue(collectives.planBarrier(scratch), site)
      scratch.free()
      return done
    })
  }

  allGatherObject<T>(value: T): Promise<T[]> {
    return this.#perform(async (membership, site) => {
      const packed = packObject(value)
      const call = membership.describe({ kind: 'allGatherObject' }, site)
      const { payloads = [] } = await membership.context.activity.enqueue(() =>
        membership.clear(call, packed),
      )
      return payloads.map(unpackObject) as T[]
    })
  }

  newGroup(ranks?: unknown, options?: unknown): Promise<ProcessGroup | NonMember> {
    return this.#perform((membership, site) =>
      subgroups.newGroup(membership, ranks, options, site).then(handleFor),
    )
  }

  split(options: { color: number }): Promise<ProcessGroup>
  split(options: unknown): Promise<ProcessGroup | NonMember>
  split(options: unknown): Promise<ProcessGroup | NonMember> {
    return this.#perform((membership, site) =>
      subgroups.split(membership, options, site).then(handleFor),
    )
  }

  mesh<Axis extends string>(axes: Record<Axis, number>): Promise<Record<Axis, ProcessGroup>> {
    return this.#perform(async (membership, site) => {
      const joined = await subgroups.mesh(membership, axes, site)
      return Object.fromEntries(joined.map(([axis, group]) => [axis, handleFor(group)])) as Record<
        Axis,
        ProcessGroup
      >
    })
  }

  transports(): Promise<string[]> {
    return this.#perform(findTransports)
  }

  registerWindow(x: unknown): Promise<DeviceWindow> {
    return this.#perform((membership, site) => registerWindow(membership, x, site))
  }

  createDeviceComm(options?: unknown): Promise<DeviceComm> {
    return this.#perform((membership, site) => createDeviceComm(membership, options, site))
  }

  withCommunicator<T>(use: (communicator: bigint) => T): Promise<Awaited<T>> {
    return this.#perform(
      (membership, site) => withCommunicator(membership, use, site) as Promise<Awaited<T>>,
    )
  }

  measure(makeCall: () => unknown, options?: unknown): Promise<Measurement> {
    return this.#perform((membership, site) => {
      const counts = checkMeasurement(makeCall, options)
      const plans: (() => Plan<unknown>)[] = []
      this.#captured = plans
      try {
        makeCall()
      } finally {
        this.#captured = undefined
      }
      const [plan] = plans
      if (plan && plans.length === 1) return measure(membership, plan(), counts, site)
      throw new TypeError(
        `measure()'s function must make one call that moves data on group '${this.name}', at once, but made ${plans.length}.`,
      )
    })
  }

  destroy(): Promise<void> {
    const { activity } = this.#membership().context
    return activity.perform(async () => {
      for (const membership of this.#dependants()) membership.end('destroyed', false)
      await activity.drained()
    })
  }

  abort(): Promise<void> {
    return this.#membership().context.activity.perform(async () => {
      await Promise.all(this.#dependants().map((membership) => membership.abort()))
    })
  }

  #dependants(): Membership[] {
    return [...new Set([this.#membership(), ...(this.#isWorld ? Membership.live : [])])]
  }

  #perform<Result>(
    start: (membership: Membership, site: CallSite) => Promise<Result>,
  ): Promise<Result> {
    const membership = this.#membership()
    return membership.context.activity.perform((site) => {
      membership.checkAlive()
      return start(membership, site)
    })
  }

  /** The plan has checked that the result has the dtype that the caller's types say. */
  #issue<Result>(plan: (member: GroupMember) => Plan<unknown>): Promise<Result> {
    const planFor = (membership: Membership): Plan<Result> =>
      plan(membership.member(membership.context.activity.owner())) as Plan<Result>
    if (!this.#captured)
      return this.#perform((membership, site) => membership.issue(planFor(membership), site))
    this.#captured.push(() => planFor(this.#membership()))
    // Code that went on after it would take the call for done.
    return new Promise(() => {})
  }
}
