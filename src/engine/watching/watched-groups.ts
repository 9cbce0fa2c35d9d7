import type { GroupLabel } from '../../shared/protocol/calls.ts'
import type { GroupRecord, ProgramGroup } from '../../shared/protocol/programs.ts'
import type { CommunicatorEvent, GroupEvent } from '../../shared/protocol/watched-calls.ts'
import { groupBy, nameRanks, ranksOf } from '../../shared/ranks.ts'
import type { Losses } from './losses.ts'

/** One rank's view of one of PyTorch's groups. */
export interface WatchedGroup {
  rank: number
  label: GroupLabel
  classes: string[]
}

/** A communicator, as its members' logs show it. It has a label once all of them are known. */
export interface LoggedCommunicator {
  members: Map<number, number>
  label?: GroupLabel
  /** Some of its calls were dropped, so the rest cannot be matched. */
  isAbandoned?: boolean
  /** The log does not say who its members are. */
  isUnknown?: boolean
}

/** A fake group moves no data, and its other members do not exist. */
export function isFake({ classes }: GroupEvent): boolean {
  return classes.some((each) => each.includes('Fake'))
}

/**
 * Tells which of the ranks' groups are the same one: those of the same members, made in the same way
 * and the same turn in one world. PyTorch's names will not do, since members may differ in them.
 */
class GroupIdentities {
  readonly #worlds = new Map<string, string>()
  readonly #turns = new Map<string, number>()

  /** `maker` stands for one member, and `pid` is the process that it has at present. */
  identify(
    maker: number,
    { pid, madeBy, isWorld, ranks }: Omit<GroupRecord, 'name' | 'classes'>,
  ): string {
    const world = isWorld ? '' : (this.#worlds.get(`${maker} ${pid}`) ?? '')
    const kind = `${world}/${madeBy} ${ranks.join()}`
    const turn = (this.#turns.get(`${maker} ${kind}`) ?? 0) + 1
    this.#turns.set(`${maker} ${kind}`, turn)
    if (isWorld) this.#worlds.set(`${maker} ${pid}`, `${kind} ${turn}`)
    return `${kind} ${turn}`
  }
}

/** What messages call a group. A name that PyTorch has hashed would tell nobody anything. */
function nameOf({ isWorld, name, description }: GroupEvent, ranks: number[]): string {
  if (isWorld) return 'world'
  if (description !== '' && description !== 'undefined') return description
  return /^\d+$/.test(name) ? name : `world[${ranks.join()}]`
}

/** The groups that a set of ranks has made, under labels that their members share. */
export class WatchedGroups {
  /** A rank has joined a world that is not that of these ranks. It follows "because". */
  strangeWorld: string | undefined
  /** Groups whose members have changed. */
  readonly reconfigured = new Set<GroupLabel>()
  /** A call that only NCCL's log shows was made on a communicator whose members are unknown. */
  hasUnknownCommunicator = false
  /** Ranks that report PyTorch's calls themselves, so that NCCL's log mostly repeats them. */
  readonly hookedRanks = new Set<number>()
  /** The most members that any has had, whichever world they counted in. */
  largest = 0
  size: number
  readonly #views = new Map<string, WatchedGroup>()
  readonly #labels = new Map<string, GroupLabel>()
  /** By label: the rank whose name for the group it bears. */
  readonly #namers = new Map<GroupLabel, number>()
  readonly #identities = new GroupIdentities()
  readonly #losses: Losses
  readonly #communicators = new Map<string, LoggedCommunicator>()
  readonly #communicatorViews = new Map<string, LoggedCommunicator>()
  #count = 0

  constructor(size: number, losses: Losses) {
    this.size = size
    this.#losses = losses
  }

  /** No call can be matched any more. */
  get cannotMatchCalls(): boolean {
    return this.#losses.stopsWatching === 'all' || this.strangeWorld !== undefined
  }

  get usesLog(): boolean {
    return !this.cannotMatchCalls && this.#losses.stopsWatching !== 'log'
  }

  add(rank: number, pid: number, event: GroupEvent): void {
    const { group, classes, worldRank, worldSize } = event
    if (isFake(event)) return
    this.largest = Math.max(this.largest, event.ranks.length)
    if (event.watchesCalls) this.hookedRanks.add(rank)
    const isOurs = worldRank === rank && worldSize === this.size
    if (!isOurs && worldSize > 1) {
      this.strangeWorld ??= `rank ${rank} of ${this.size} joined a default group as rank ${worldRank} of ${worldSize}`
      return
    }
    const ranks = isOurs ? event.ranks : [rank]
    const key = this.#identities.identify(rank, { ...event, pid, ranks })
    const label = this.#labels.get(key) ?? this.#label('', ranks)
    // The lowest member's name counts, whichever reports first.
    if (rank < (this.#namers.get(label) ?? Infinity)) {
      label.name = nameOf(event, ranks)
      this.#namers.set(label, rank)
    }
    this.#labels.set(key, label)
    this.#views.set(`${rank} ${pid} ${group}`, { rank, label, classes })
  }

  find(rank: number, pid: number, group: number): WatchedGroup | undefined {
    return this.#views.get(`${rank} ${pid} ${group}`)
  }

  addCommunicator(rank: number, pid: number, event: CommunicatorEvent): LoggedCommunicator {
    const id = event.id ?? `${rank} ${pid} ${event.communicator}`
    const isUnknown = event.id === null && event.size > 1
    const logged = this.#communicators.get(id) ?? { members: new Map<number, number>(), isUnknown }
    this.#communicators.set(id, logged)
    this.#communicatorViews.set(`${rank} ${pid} ${event.communicator}`, logged)
    this.largest = Math.max(this.largest, event.size)
    logged.members.set(event.rank, rank)
    // Where one rank drives several devices, its calls come in no order that says anything.
    if (!logged.label && new Set(logged.members.values()).size === event.size) {
      const ranks = [...logged.members].sort(([a], [b]) => a - b).map(([, member]) => member)
      const isWorld = !event.isSplit && ranks.length === this.size
      logged.label = this.#label(isWorld ? 'world' : `world[${ranks.join()}]`, ranks)
    }
    return logged
  }

  findCommunicator(rank: number, pid: number, number: number): LoggedCommunicator | undefined {
    return this.#communicatorViews.get(`${rank} ${pid} ${number}`)
  }

  #label(name: string, ranks: number[]): GroupLabel {
    return { communicator: ++this.#count, name, ranks }
  }
}

/** One member's view of a group. Views of the same group have the same `key`. */
interface GroupView extends Pick<GroupRecord, 'name' | 'ranks' | 'classes'> {
  rank: number
  key: unknown
}

/** In order of making. Members that disagree on a group's class give it a type that matches none. */
function mergeViews(byRank: GroupView[][]): ProgramGroup[] {
  const seen = byRank.flatMap((views) => views.map((view, turn) => ({ turn, ...view })))
  return groupBy(seen, ({ key }) => key)
    .sort(
      ([left], [right]) =>
        left.turn - right.turn || left.name.localeCompare(right.name, 'en', { numeric: true }),
    )
    .map((views) => {
      const [{ name, ranks, classes }] = views
      const [type = '', ...wraps] = classes
      const buckets = groupBy(views, (view) => view.classes[0])
      const mixed = buckets
        .map((bucket) => `${bucket[0].classes[0]} on ${nameRanks(ranksOf(bucket))}`)
        .join(', ')
      const backend = buckets.length === 1 ? { type, wraps } : { type: mixed, wraps: [] }
      return { name, ranks, backend }
    })
}

/** The groups of a launch. One that its processes made again in a later world is listed once. */
export function mergeGroups(reports: { rank: number; groups: GroupRecord[] }[]): ProgramGroup[] {
  return mergeViews(
    reports.map(({ rank, groups }) => {
      const identities = new Map<number, GroupIdentities>()
      return groups.map((group) => {
        const own = (!group.isWorld && identities.get(group.pid)) || new GroupIdentities()
        identities.set(group.pid, own)
        return { ...group, rank, key: own.identify(rank, group) }
      })
    }),
  )
}

export function describeGroups(views: Iterable<WatchedGroup>): ProgramGroup[] {
  return mergeViews(
    groupBy(views, ({ rank }) => rank)
      .sort(([left], [right]) => left.rank - right.rank)
      .map((own) =>
        own.map(({ rank, label: { name, ranks }, classes }) => {
          return { rank, name, ranks: [...ranks], classes, key: `${name} ${ranks.join()}` }
        }),
      ),
  )
}
