import type { GroupLabel } from '../../shared/protocol/calls.ts'
import type { ProgramGroup, ProgramReport } from '../../shared/protocol/programs.ts'
import type { CommunicatorEvent, GroupEvent } from '../../shared/protocol/watched-calls.ts'
import { groupBy, nameRanks, ranksOf } from '../../shared/ranks.ts'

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
}

/** A fake group moves no data, and its other members do not exist. */
export function isFake({ classes }: GroupEvent): boolean {
  return classes.some((each) => each.includes('Fake'))
}

/** The groups that a set of ranks has made, under labels that their members share. */
export class WatchedGroups {
  /** Why calls are no longer matched, if they are not. */
  unwatchedReason: string | undefined
  /** Ranks that report PyTorch's calls themselves, so that NCCL's log mostly repeats them. */
  readonly hookedRanks = new Set<number>()
  /** The most members that any has had, whichever world they counted in. */
  largest = 0
  size: number
  readonly #views = new Map<string, WatchedGroup>()
  readonly #labels = new Map<string, GroupLabel>()
  readonly #timesMade = new Map<string, number>()
  readonly #communicators = new Map<string, LoggedCommunicator>()
  readonly #communicatorViews = new Map<string, LoggedCommunicator>()
  #count = 0

  constructor(size: number) {
    this.size = size
  }

  add(rank: number, pid: number, event: GroupEvent): void {
    const { group, name, description, classes, worldRank, worldSize } = event
    if (isFake(event)) return
    this.largest = Math.max(this.largest, event.ranks.length)
    if (event.watchesCalls) this.hookedRanks.add(rank)
    const isOurs = worldRank === rank && worldSize === this.size
    if (!isOurs && worldSize > 1) {
      this.unwatchedReason ??= `rank ${rank} of ${this.size} joined a default group as rank ${worldRank} of ${worldSize}`
      return
    }
    const ranks = isOurs ? event.ranks : [rank]
    // PyTorch's names start again once the default group is destroyed.
    const ownKey = `${rank} ${name} ${ranks.join()}`
    const times = (this.#timesMade.get(ownKey) ?? 0) + 1
    this.#timesMade.set(ownKey, times)
    const key = `${name} ${ranks.join()} ${times}`
    const isNamed = description !== '' && description !== 'undefined'
    const label = this.#labels.get(key) ?? this.#label(isNamed ? description : name, ranks)
    this.#labels.set(key, label)
    this.#views.set(`${rank} ${pid} ${group}`, { rank, label, classes })
  }

  find(rank: number, pid: number, group: number): WatchedGroup | undefined {
    return this.#views.get(`${rank} ${pid} ${group}`)
  }

  addCommunicator(rank: number, pid: number, event: CommunicatorEvent): LoggedCommunicator {
    const logged = this.#communicators.get(event.id) ?? { members: new Map<number, number>() }
    this.#communicators.set(event.id, logged)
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

/** In order of making. Members that disagree on a group's class give it a type that matches none. */
export function mergeGroups(reports: Pick<ProgramReport, 'rank' | 'groups'>[]): ProgramGroup[] {
  const seen = reports.flatMap(({ rank, groups }) =>
    groups.map((group, turn) => ({ rank, turn, ...group })),
  )
  const byName = new Intl.Collator('en', { numeric: true })
  return groupBy(seen, ({ name, ranks }) => `${name} ${ranks.join()}`)
    .sort(([left], [right]) => left.turn - right.turn || byName.compare(left.name, right.name))
    .map((views) => {
      const [{ name, ranks, backend }] = views
      const buckets = groupBy(views, (view) => view.backend.type)
      const mixed = buckets
        .map((bucket) => `${bucket[0].backend.type} on ${nameRanks(ranksOf(bucket))}`)
        .join(', ')
      return { name, ranks, backend: buckets.length === 1 ? backend : { type: mixed, wraps: [] } }
    })
}

export function describeGroups(views: Iterable<WatchedGroup>): ProgramGroup[] {
  return mergeGroups(
    groupBy(views, ({ rank }) => rank)
      .sort(([left], [right]) => left.rank - right.rank)
      .map((own) => ({
        rank: own[0].rank,
        groups: own.map(({ label: { name, ranks }, classes: [type = '', ...wraps] }) => ({
          name,
          ranks,
          backend: { type, wraps },
        })),
      })),
  )
}
