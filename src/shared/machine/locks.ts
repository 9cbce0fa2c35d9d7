// The kernel's table of file locks.

import { readdirSync, readlinkSync, statSync } from 'node:fs'
import type { OutsideWait } from '../protocol/python.ts'
import { readProc } from './processes.ts'

export interface FileLock {
  /** A waiter has that of the lock that it waits for. */
  id: string
  pid: number
  inode: bigint
  isWaiter: boolean
}

export function parseLocks(table: string): FileLock[] {
  const lines = table.matchAll(/^(\d+): +(-> )?\w+ +\w+ +\w+ +(-?\d+) \w+:\w+:(\d+)/gm)
  return Array.from(lines, ([, id = '', arrow, pid, inode = 0]) => ({
    id,
    pid: Number(pid),
    inode: BigInt(inode),
    isWaiter: arrow !== undefined,
  }))
}

export function readLocks(): FileLock[] {
  return parseLocks(readProc('.', 'locks'))
}

function inodeOf(path: string): bigint | undefined {
  try {
    return statSync(path, { bigint: true }).ino
  } catch {
    return undefined
  }
}

/** A lock of an open file description has no process. */
function holderAmong(locks: FileLock[]): number | undefined {
  return locks.find(({ isWaiter, pid }) => !isWaiter && pid > 0)?.pid
}

export function findHolder(locks: FileLock[], path: string): number | undefined {
  const wanted = inodeOf(path)
  return holderAmong(locks.filter(({ inode }) => inode === wanted))
}

function findOpenFile(pid: number, inode: bigint): string | undefined {
  try {
    const links = readdirSync(`/proc/${pid}/fd`).map((name) => `/proc/${pid}/fd/${name}`)
    const link = links.find((each) => inodeOf(each) === inode)
    return link && readlinkSync(link)
  } catch {
    // It has just ended.
    return undefined
  }
}

/** The lock for which the kernel has put one of this process's threads to sleep. */
export function findLockWait(locks: FileLock[], pid: number): OutsideWait | undefined {
  const waiter = locks.find((each) => each.isWaiter && each.pid === pid)
  const path = waiter && findOpenFile(pid, waiter.inode)
  if (!path) return undefined
  const holder = holderAmong(locks.filter(({ id }) => id === waiter.id))
  return { type: 'lock', path, isPolling: false, holder }
}
