import { readdirSync, readFileSync, readlinkSync } from 'node:fs'
import { basename } from 'node:path'

/** Empty for a process that has ended, as a query of the GPU does by itself. */
export function readProc(pid, name, read = readFileSync) {
  try {
    return read(`/proc/${pid}/${name}`, 'utf8')
  } catch {
    return ''
  }
}

function readStat(pid) {
  const [state, parent] = readProc(pid, 'stat').split(') ').at(-1).split(' ')
  return state ? { state, parent: Number(parent) } : undefined
}

export const stateOf = (pid) => readStat(pid)?.state

/** A zombie has ended, and only waits for whoever adopted it. */
export const isAlive = (pid) => ![undefined, 'Z', 'X'].includes(stateOf(pid))

export function childrenOf(pid) {
  return readdirSync('/proc')
    .filter((name) => /^\d+$/.test(name) && readStat(name)?.parent === pid)
    .map(Number)
}

export function descendantsOf(pid) {
  return childrenOf(pid).flatMap((child) => [child, ...descendantsOf(child)])
}

/** PyTorch 2.4 and Node 24 rename their main thread, so a process's name does not say this. */
export const programOf = (pid) => basename(readProc(pid, 'exe', readlinkSync))
