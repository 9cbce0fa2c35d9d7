// Asks a program's live processes for their stacks.

import { closeSync, constants, openSync, rmSync, writeSync } from 'node:fs'
import { basename, join } from 'node:path'
import type { Addon } from '../addon/types.ts'
import { type NativeFrame, parseNativeFrames } from '../parsers/crash-trace.ts'
import { parseStackDump } from '../parsers/python.ts'
import { findHolder, findLockWait, readLocks } from '../machine/locks.ts'
import {
  findEnd,
  handles,
  hasMapped,
  nameOf,
  signalProcess,
  stateOf,
  threadsOf,
} from '../machine/processes.ts'
import { symbolize } from '../machine/symbols.ts'
import { setTimeout } from '../process/real-timers.ts'
import type { ExaminedProcess } from '../protocol/process-events.ts'
import type { PythonStacks, PythonState } from '../protocol/python.ts'
import type { ProbeFolder } from './probe-folder.ts'

/** python/_vitest_nccl/probe/__init__.py and native/probe/stacks.cc have the same numbers. */
const PYTHON_STACK_SIGNAL = 60
const NATIVE_STACK_SIGNAL = 61
const STACK_WAIT_MS = 1000
/** The thread that answers needs the interpreter's lock, which a stuck call may hold. */
const ANSWER_WAIT_MS = 300
/** The threads that CUDA and NCCL start block signals. */
const THREAD_WAIT_MS = 200
const LOOK_EVERY_MS = 10
const MOST_PROCESSES = 64
const MOST_THREADS = 64
const SYSTEM_LIBRARY = /^lib(c|pthread|stdc\+\+|cuda|nccl|mpi|open-\w+|pmix|event\w*)[.-]/

/** What a file gains after `ask`. It comes in many small writes, and has no mark at its end. */
async function collect(
  folder: ProbeFolder,
  name: string,
  waitMs: number,
  ask: () => void,
): Promise<string> {
  const start = folder.read(name).length
  ask()
  let text = ''
  for (let waited = 0, quiet = 0; waited < waitMs && quiet < 3; waited += LOOK_EVERY_MS) {
    await new Promise((resolve) => setTimeout(resolve, LOOK_EVERY_MS))
    const latest = folder.read(name).slice(start)
    quiet = latest === text && latest.endsWith('\n') ? quiet + 1 : 0
    text = latest
  }
  return text
}

async function dumpPythonStacks(
  folder: ProbeFolder,
  pid: number,
): Promise<PythonStacks | undefined> {
  const name = `stacks.${pid}`
  // It may have become another program since.
  if (!folder.has(name) || handles(pid, PYTHON_STACK_SIGNAL) === false) return undefined
  const ask = (): void => signalProcess(pid, PYTHON_STACK_SIGNAL)
  return parseStackDump(await collect(folder, name, STACK_WAIT_MS, ask))
}

async function askPython(folder: ProbeFolder, pid: number): Promise<PythonState | undefined> {
  try {
    const pipe = openSync(
      join(folder.folder, `ask.${pid}`),
      constants.O_WRONLY | constants.O_NONBLOCK,
    )
    const ask = (): unknown => writeSync(pipe, '?')
    const answer = await collect(folder, `answers.${pid}`, ANSWER_WAIT_MS, ask)
    closeSync(pipe)
    return JSON.parse(answer.split('\n')[0] ?? '') as PythonState
  } catch {
    // It has no thread to answer, or that could not run.
    return undefined
  }
}

/**
 * faulthandler needs no lock, and for that reason can crash a process whose threads are running. So with
 * `isQuiet` it is used only on one that sleeps, and has no thread to answer.
 */
export async function examinePython(
  folder: ProbeFolder,
  pid: number,
  isQuiet = false,
): Promise<Pick<ExaminedProcess, 'python' | 'exceptions' | 'wait'>> {
  const answer = await askPython(folder, pid)
  if (answer) return answer
  const state = stateOf(pid)
  const isSafe = state === 'asleep' && !folder.has(`ask.${pid}`)
  if (state !== 'stopped' && (isSafe || !isQuiet))
    return { python: await dumpPythonStacks(folder, pid), exceptions: [] }
  const isPython = folder.has(`stacks.${pid}`)
  return { python: isPython ? { main: [], otherThreads: [] } : undefined, exceptions: [] }
}

async function dumpThread(
  folder: ProbeFolder,
  pid: number,
  thread: number,
  signalThread: Addon['signalThread'],
): Promise<NativeFrame[]> {
  if (handles(pid, NATIVE_STACK_SIGNAL) === false) return []
  const name = `thread.${pid}.${thread}`
  const ask = (): void => signalThread(pid, thread, NATIVE_STACK_SIGNAL)
  const waitMs = thread === pid ? STACK_WAIT_MS : THREAD_WAIT_MS
  const frames = parseNativeFrames(await collect(folder, name, waitMs, ask))
  rmSync(join(folder.folder, name), { force: true })
  return frames
}

/** The main thread's, and those of the threads that are inside the program's own code. */
async function dumpNativeStacks(
  folder: ProbeFolder,
  pid: number,
  signalThread: Addon['signalThread'],
): Promise<string[][]> {
  if (!folder.has(`nccl.${pid}.log`)) return []
  const dump = async (thread: number): Promise<string[][]> => {
    const frames = await dumpThread(folder, pid, thread, signalThread)
    const isOwn = frames.some(({ file }) => thread === pid || !SYSTEM_LIBRARY.test(basename(file)))
    return isOwn ? [await symbolize(frames)] : []
  }
  return (await Promise.all(threadsOf(pid).slice(0, MOST_THREADS).map(dump))).flat()
}

/** mpi4py has no frames of its own, so only the native stack shows that a Python waits in MPI. */
async function findMpiCall(
  folder: ProbeFolder,
  pid: number,
  signalThread: Addon['signalThread'],
): Promise<string | undefined> {
  const frames = hasMapped(pid, '/libmpi') ? await dumpThread(folder, pid, pid, signalThread) : []
  const outermost = frames.findLast(({ file }) => basename(file).startsWith('libmpi'))
  return outermost && (/MPI_[A-Z]\w+/.exec(outermost.symbol)?.[0] ?? 'MPI')
}

export interface Manner {
  /** A signal cuts a native program's sleep short, so this is for one that has no verdict to lose. */
  signalThread: Addon['signalThread'] | undefined
  isQuiet: boolean
}

export function examineProcesses(
  folder: ProbeFolder,
  family: number[],
  { signalThread, isQuiet }: Manner,
): Promise<ExaminedProcess[]> {
  const locks = readLocks()
  const examine = async (pid: number): Promise<ExaminedProcess> => {
    const facts = { pid, name: nameOf(pid), state: stateOf(pid) }
    const { python, exceptions, wait: said } = await examinePython(folder, pid, isQuiet)
    const wait = said?.type === 'lock' ? { ...said, holder: findHolder(locks, said.path) } : said
    const native = python || !signalThread ? [] : await dumpNativeStacks(folder, pid, signalThread)
    const mpiCall = python && signalThread && (await findMpiCall(folder, pid, signalThread))
    return {
      ...facts,
      python,
      exceptions,
      native,
      wait: findLockWait(locks, pid) ?? wait,
      ...(mpiCall && { mpiCall }),
    }
  }
  // A child that has ended is listed until its parent waits for it.
  const live = family.filter((pid) => !findEnd(pid))
  return Promise.all(live.slice(0, MOST_PROCESSES).map(examine))
}
