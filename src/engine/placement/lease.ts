import { randomUUID } from 'node:crypto'
import { userInfo } from 'node:os'
import { loadAddon } from '../../shared/addon/load.ts'
import { messageOf, plural, printable } from '../../shared/text.ts'
import { LeaseBoard, type Notice, type QueueEntry } from './lease-board.ts'
import { type Demand, schedule } from './schedule.ts'

/** A killed holder tells nobody, so waiters look again this often. */
const LOOK_EVERY_MS = 50
const THIS_RUN = randomUUID()

export interface Claim extends Demand {
  addonPath: string
  /** What the GPUs are for, as other runs will be told. */
  file: string
  announce(message: string): void
}

/** The waiters of this process, which are woken at once when another of them lets go. */
const waiters = new Set<() => void>()
/** Many files of a run wait for the same other run, and that is said once. */
let lastAnnounced = ''

function userName(): string {
  try {
    return userInfo().username
  } catch {
    return `user ${process.getuid?.()}`
  }
}

/** A world's hold on its GPUs, against every other world on this machine. */
export class GpuLease {
  #board: LeaseBoard | undefined
  #granted: Promise<string[]> | undefined
  #gpus: string[] = []
  #undo: (() => void)[] = []

  /** Resolves to the GPUs. Asking again gives the same ones. */
  acquire(claim: Claim): Promise<string[]> {
    this.#granted ??= this.#wait(claim).catch((error: unknown) => {
      this.release()
      throw new Error(
        `GPUs are leased through ${this.#board?.folder}, which cannot be used: ${messageOf(error)}. Set VITEST_NCCL_LEASE_DIR to a folder that every run on this machine can write.`,
        { cause: error },
      )
    })
    return this.#granted
  }

  /** Whether another world, of this run or any other, is waiting for any of these GPUs. */
  isWantedElsewhere(): boolean {
    if (this.#gpus.length === 0) return false
    try {
      return (this.#board?.queue() ?? []).some(({ candidates }) =>
        candidates.some((gpu) => this.#gpus.includes(gpu)),
      )
    } catch {
      return false
    }
  }

  /** Only once the ranks have exited, since that is when their GPU memory is free. */
  release(): void {
    for (const undo of this.#undo.splice(0)) undo()
    this.#gpus = []
    for (const look of waiters) queueMicrotask(look)
  }

  #wait(claim: Claim): Promise<string[]> {
    return new Promise((resolve, reject) => {
      const { candidates, count, file } = claim
      const who = `${userName()}'s run in ${process.cwd()} (pid ${process.pid}, ${file})`
      const notice = { run: THIS_RUN, who, candidates, count }
      const board = new LeaseBoard(loadAddon(claim.addonPath))
      this.#board = board
      const entry = board.join(notice)
      const leaveQueue = (): void => {
        if (!waiters.delete(look)) return
        clearInterval(timer)
        entry.discard()
      }
      const look = (): void => {
        if (!waiters.has(look)) return
        try {
          if (!this.#tryToTake(board, entry, notice, claim)) return
          leaveQueue()
          resolve(this.#gpus)
        } catch (error) {
          reject(error as Error)
        }
      }
      const timer = setInterval(look, LOOK_EVERY_MS)
      waiters.add(look)
      this.#undo.push(leaveQueue)
      look()
    })
  }

  #tryToTake(board: LeaseBoard, entry: QueueEntry, notice: Notice, claim: Claim): boolean {
    entry.touch()
    const ahead = board.queue().filter(({ name }) => name < entry.name)
    const inQuestion = new Set([...ahead, notice].flatMap(({ candidates }) => candidates))
    const holders = new Map(
      [...inQuestion].flatMap((gpu) => {
        const holder = board.holderOf(gpu)
        return holder ? [[gpu, holder] as const] : []
      }),
    )
    const gpus = schedule([...ahead, notice], new Set(holders.keys())).at(-1)
    if (!gpus) {
      announceWait(claim, holders, ahead)
      return false
    }
    const taken = gpus.flatMap((gpu) => board.take(gpu, notice) ?? [])
    if (taken.length < gpus.length) {
      for (const giveBack of taken) giveBack()
      return false
    }
    this.#undo.push(...taken)
    this.#gpus = gpus
    lastAnnounced = ''
    return true
  }
}

function announceWait(claim: Claim, holders: Map<string, Notice>, ahead: Notice[]): void {
  const isRival = (gpu: string): boolean => claim.candidates.includes(gpu)
  const others = (notices: Notice[]): string[] => [
    ...new Set(notices.flatMap(({ run, who }) => (run === THIS_RUN ? [] : who))),
  ]
  const holding = others([...holders].flatMap(([gpu, holder]) => (isRival(gpu) ? holder : [])))
  const queued = others(ahead.filter(({ candidates }) => candidates.some(isRival)))
  const whom = holding.length > 0 ? `held by ${holding.join(' and ')}` : `behind ${queued[0]}`
  if (holding.length + queued.length === 0 || whom === lastAnnounced) return
  lastAnnounced = whom
  claim.announce(printable(`${claim.file} is waiting for ${plural(claim.count, 'GPU')}, ${whom}`))
}
