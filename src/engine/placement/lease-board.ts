import { randomBytes } from 'node:crypto'
import {
  chmodSync,
  closeSync,
  constants,
  fchmodSync,
  fstatSync,
  ftruncateSync,
  futimesSync,
  mkdirSync,
  openSync,
  readdirSync,
  readSync,
  rmSync,
  writeSync,
} from 'node:fs'
import { join } from 'node:path'
import type { Addon } from '../../shared/addon/types.ts'
import type { Demand } from './schedule.ts'

/** Not under TMPDIR, which differs from user to user. */
const DEFAULT_FOLDER = '/tmp/vitest-nccl-leases'
/** A waiter that has not looked for this long is suspended, and the queue passes it by. */
const ASLEEP_AFTER_MS = 15_000
const LONGEST_NOTICE = 1 << 14
const QUEUE_ENTRY = /^\d{20}-[0-9a-f]{8}\.ticket$/
// Anyone can write in the folder, so no link is followed and no pipe is waited on.
const WARILY = constants.O_NOFOLLOW | constants.O_NONBLOCK

/** What a holder or waiter says of itself. It comes from another process, so it is checked. */
export interface Notice extends Demand {
  /** Tells one run from another, even across containers. */
  run: string
  who: string
}

export interface QueueEntry {
  name: string
  /** Shows that its owner is awake. */
  touch(): void
  discard(): void
}

function readNotice(descriptor: number): Notice {
  const unknown = { run: '', who: 'another run', candidates: [], count: 0 }
  try {
    const bytes = Buffer.alloc(LONGEST_NOTICE)
    const text = bytes.toString('utf8', 0, readSync(descriptor, bytes, 0, bytes.length, 0))
    const { run, who, candidates, count } = JSON.parse(text) as Notice
    return {
      run: String(run),
      who: String(who),
      candidates: candidates.filter((gpu) => /^[\w-]+$/.test(gpu)),
      count: Number(count),
    }
  } catch {
    return unknown
  }
}

function codeOf(error: unknown): string | undefined {
  return (error as NodeJS.ErrnoException).code
}

/**
 * The folder through which all runs on a machine share its GPUs: a file for each GPU, and one
 * for each waiting world. Either counts only while it is locked, so a killed run leaves no claim.
 */
export class LeaseBoard {
  readonly folder = process.env.VITEST_NCCL_LEASE_DIR?.trim() || DEFAULT_FOLDER
  readonly #addon: Addon

  constructor(addon: Addon) {
    this.#addon = addon
  }

  join(notice: Notice): QueueEntry {
    if (mkdirSync(this.folder, { recursive: true })) chmodSync(this.folder, 0o1777)
    const arrival = `${process.hrtime.bigint()}`.padStart(20, '0')
    const name = `${arrival}-${randomBytes(4).toString('hex')}.ticket`
    const descriptor = this.#create(name)
    // Only a reader's glance can be in the way, and that takes microseconds.
    while (!this.#addon.tryLock(descriptor, true));
    writeSync(descriptor, JSON.stringify(notice))
    return {
      name,
      touch: () => futimesSync(descriptor, new Date(), new Date()),
      discard: () => {
        this.#remove(name)
        closeSync(descriptor)
      },
    }
  }

  /** The worlds that are waiting, in order of arrival. */
  queue(): (Notice & { name: string })[] {
    return readdirSync(this.folder)
      .filter((name) => QUEUE_ENTRY.test(name))
      .sort()
      .flatMap((name) => {
        const seen = this.#inspect(name)
        const isAwake = Date.now() - (seen?.touchedAt ?? 0) < ASLEEP_AFTER_MS
        if (seen && !seen.notice && !isAwake) this.#remove(name)
        return seen?.notice && isAwake ? { ...seen.notice, name } : []
      })
  }

  holderOf(gpu: string): Notice | undefined {
    return this.#inspect(`${gpu}.lock`)?.notice
  }

  /** Returns a function that gives the GPU back, or nothing if someone has it. */
  take(gpu: string, notice: Notice): (() => void) | undefined {
    const descriptor = this.#openShared(`${gpu}.lock`)
    if (!this.#addon.tryLock(descriptor, true)) {
      closeSync(descriptor)
      return undefined
    }
    const stats = fstatSync(descriptor)
    if (stats.isFile() && stats.nlink === 1) {
      ftruncateSync(descriptor)
      writeSync(descriptor, JSON.stringify(notice), 0)
    }
    return () => closeSync(descriptor)
  }

  #inspect(name: string): { notice: Notice | undefined; touchedAt: number } | undefined {
    let descriptor: number
    try {
      descriptor = openSync(join(this.folder, name), constants.O_RDONLY | WARILY)
    } catch {
      return undefined
    }
    try {
      const isLive = !this.#addon.tryLock(descriptor, false)
      return {
        notice: isLive ? readNotice(descriptor) : undefined,
        touchedAt: fstatSync(descriptor).mtimeMs,
      }
    } finally {
      closeSync(descriptor)
    }
  }

  #create(name: string): number {
    const flags = constants.O_RDWR | constants.O_CREAT | constants.O_EXCL
    const descriptor = openSync(join(this.folder, name), flags)
    fchmodSync(descriptor, 0o666)
    return descriptor
  }

  /** In a sticky folder, Linux refuses O_CREAT on another user's file, even one that anyone may write. */
  #openShared(name: string): number {
    try {
      return this.#create(name)
    } catch (error) {
      if (codeOf(error) !== 'EEXIST') throw error
      return openSync(join(this.folder, name), constants.O_RDWR | WARILY)
    }
  }

  #remove(name: string): void {
    try {
      rmSync(join(this.folder, name), { force: true })
    } catch {
      // The file is another user's, and that user's next run will remove it.
    }
  }
}
