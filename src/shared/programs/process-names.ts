import { MAX_WORLD_SIZE } from '../options/types.ts'
import type { NamedLine, ProcessIdentity, StartedLine } from '../protocol/process-events.ts'

interface Known extends ProcessIdentity {
  started: StartedLine | undefined
  /** It or an ancestor has a rank, so its descendants only inherit the variables. */
  isInsideRank: boolean
}

/** Works out what each of a program's processes was called by whatever started it. */
export class ProcessNames {
  readonly #isReaper: (pid: number) => boolean
  readonly #known = new Map<number, Known>()
  /** By parent: how many batches it has launched, and the process that has each rank of the last. */
  readonly #batches = new Map<number, { count: number; pids: Map<number, number> }>()

  constructor(isReaper: (pid: number) => boolean) {
    this.#isReaper = isReaper
  }

  of(pid: number): ProcessIdentity {
    const {
      name = `process ${pid}`,
      isRoot = false,
      isFromMultiprocessing = false,
      launched,
      hashSeed,
    } = this.#known.get(pid) ?? {}
    return { name, isRoot, isFromMultiprocessing, launched, hashSeed }
  }

  /** A process that is forked and then runs a program starts twice. */
  onStarted(pid: number, started: StartedLine): void {
    const parent = this.#known.get(started.parent)
    const inherited = parent?.started
    const rank = started.ranks.find(
      (value, index) =>
        /^\d+$/.test(value) && (value !== inherited?.ranks[index] || started.job !== inherited.job),
    )
    const earlier = this.#known.get(pid)
    const isNumbered = inherited && rank && !parent.isInsideRank && !earlier?.isFromMultiprocessing
    const launched = isNumbered
      ? this.#launch(started.parent, pid, Number(rank))
      : earlier?.launched
    this.#known.set(pid, {
      name: earlier?.isFromMultiprocessing ? earlier.name : started.name,
      isRoot: this.#isReaper(started.parent),
      isFromMultiprocessing: earlier?.isFromMultiprocessing ?? false,
      launched,
      started,
      isInsideRank: Boolean(launched ?? parent?.isInsideRank),
    })
  }

  onNamed(pid: number, { parent, name, index }: NamedLine): void {
    // PyTorch's test classes name them so.
    const rank = index ?? /^process (\d+)$/.exec(name)?.[1]
    const isInsideRank = this.#known.get(parent)?.isInsideRank === true
    const launched =
      rank === undefined || isInsideRank ? undefined : this.#launch(parent, pid, Number(rank))
    const { started, hashSeed } = this.#known.get(pid) ?? {}
    this.#known.set(pid, {
      name,
      isRoot: false,
      isFromMultiprocessing: true,
      launched,
      hashSeed,
      started,
      isInsideRank: isInsideRank || launched !== undefined,
    })
  }

  onProbed(pid: number, hashSeed: number | undefined): void {
    const known = this.#known.get(pid)
    if (known) known.hashSeed = hashSeed
  }

  onJoined(pid: number): void {
    const known = this.#known.get(pid)
    if (known && !known.isRoot) known.isInsideRank = true
  }

  forget(pid: number): void {
    this.#known.delete(pid)
    this.#batches.delete(pid)
  }

  /** A rank that comes a second time begins another batch. */
  #launch(parent: number, pid: number, rank: number): ProcessIdentity['launched'] {
    if (rank >= MAX_WORLD_SIZE) return undefined
    const last = this.#batches.get(parent)
    const batch =
      last && (last.pids.get(rank) ?? pid) === pid
        ? last
        : { count: (last?.count ?? 0) + 1, pids: new Map<number, number>() }
    this.#batches.set(parent, batch)
    batch.pids.set(rank, pid)
    return { rank, batch: `${parent} ${batch.count}` }
  }
}
