import type { GroupLabel } from '../../shared/protocol/calls.ts'
import type { ProgramGroup } from '../../shared/protocol/programs.ts'
import type { GroupEvent } from '../../shared/protocol/watched-calls.ts'
import { groupBy } from '../../shared/ranks.ts'
import { mergeGroups } from '../programs/merge.ts'

/** One rank's view of a group. */
export interface WatchedGroup {
  rank: number
  label: GroupLabel
  classes: string[]
}

/** The groups that a world's programs have made, under labels that their members share. */
export class WatchedGroups {
  /** Why calls are no longer matched, if they are not. */
  unwatchedReason: string | undefined

  readonly #size: number
  readonly #views = new Map<string, WatchedGroup>()
  readonly #labels = new Map<string, GroupLabel>()
  readonly #timesMade = new Map<string, number>()

  constructor(worldSize: number) {
    this.#size = worldSize
  }

  add(rank: number, event: GroupEvent): void {
    const { group, name, description, classes, worldRank, worldSize } = event
    // A fake group moves no data, and its other members do not exist.
    if (classes.some((each) => each.includes('Fake'))) return
    const isOurs = worldRank === rank && worldSize === this.#size
    if (!isOurs && worldSize > 1) {
      this.unwatchedReason ??= `rank ${rank} of ${this.#size} joined a default group as rank ${worldRank} of ${worldSize}`
      return
    }
    const ranks = isOurs ? event.ranks : [rank]
    // PyTorch's names start again once the default group is destroyed.
    const ownKey = `${rank} ${name} ${ranks.join()}`
    const times = (this.#timesMade.get(ownKey) ?? 0) + 1
    this.#timesMade.set(ownKey, times)
    const key = `${name} ${ranks.join()} ${times}`
    const isNamed = description !== '' && description !== 'undefined'
    const label = this.#labels.get(key) ?? {
      communicator: this.#labels.size + 1,
      name: isNamed ? description : name,
      ranks,
    }
    this.#labels.set(key, label)
    this.#views.set(`${rank} ${group}`, { rank, label, classes })
  }

  find(rank: number, group: number): WatchedGroup | undefined {
    return this.#views.get(`${rank} ${group}`)
  }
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
