// The stacks of programs that had to be stopped.

import { basename } from 'node:path'
import { isRunnerFrame, isUserFrame, placeOf } from '../../shared/parsers/python.ts'
import type { ExaminedProcess } from '../../shared/protocol/process-events.ts'
import type { PythonFrame, PythonStacks } from '../../shared/protocol/python.ts'
import { summarizeException } from '../../shared/pytest/errors.ts'
import { ascending, groupBy, nameRanks } from '../../shared/ranks.ts'
import { indent, plural } from '../../shared/text.ts'
import { isIdle, isIdleWorker, ownFrames } from './threads.ts'

const FRAMES_SHOWN = 8

/** The live processes of one rank, or one that is no rank and goes by its name. */
export interface RunningProgram {
  who: number | string
  /** The number of the program that the pool started above this process. */
  owner?: number
  processes: ExaminedProcess[]
  ras: string[] | undefined
}

export function pythonStacksOf(running: RunningProgram | undefined): PythonStacks[] {
  return running?.processes.flatMap(({ python }) => (python?.main.length ? python : [])) ?? []
}

/** The report has stacks whole. A message has what explains the failure. */
type Extent = 'folded' | 'whole'

function describeFrames(frames: PythonFrame[], most = FRAMES_SHOWN): string[] {
  const shown = frames.slice(0, most).map((frame) => `${placeOf(frame)} in ${frame.name}`)
  return frames.length > most ? [...shown, '…'] : shown
}

/** The user's frames, and then those of the libraries that their innermost line had called. */
export function describeStack(stack: PythonFrame[]): string[] {
  const frames = ownFrames(stack).filter((frame) => !isRunnerFrame(frame))
  const innermost = frames.findIndex(isUserFrame)
  if (innermost < 0) return describeFrames(frames)
  const own = describeFrames(frames.slice(innermost, frames.findLastIndex(isUserFrame) + 1))
  const called = describeFrames(frames.slice(0, innermost))
  return called.length > 0
    ? [...own, 'which had called, innermost first:', ...called.map(indent)]
    : own
}

function describeProcess({ python, mpiCall }: ExaminedProcess, extent: Extent): string {
  const { main = [], otherThreads = [] } = python ?? {}
  const describe = (stack: PythonFrame[]): string[] =>
    extent === 'whole' ? describeFrames(stack, Infinity) : describeStack(stack)
  const idle = extent === 'whole' ? [] : otherThreads.filter(isIdle)
  const busy = otherThreads.filter((stack) => !idle.includes(stack))
  const others = groupBy(
    busy.map((stack) => describe(stack).join('\n')).filter(Boolean),
    String,
  ).map(
    (alike) =>
      `and in ${alike.length > 1 ? `${alike.length} other threads` : 'another thread'}:\n${indent(alike[0])}`,
  )
  const own =
    extent === 'folded' && isIdleWorker(main)
      ? ["waiting for its pool's next task"]
      : describe(main)
  const lines = [...(mpiCall ? [mpiCall] : []), ...own, ...others]
  const folded =
    lines.length > 0 && idle.length > 0 ? [`and ${plural(idle.length, 'idle thread')}`] : []
  return [...lines, ...folded].join('\n')
}

function userFramesIn({ python }: ExaminedProcess): PythonFrame[] {
  return ownFrames(python?.main ?? []).filter(isUserFrame)
}

/** A program's Pythons that matter. One that only waits for a child in the user's code comes after that child. */
function listPythons({ processes }: RunningProgram): ExaminedProcess[] {
  // Helpers such as multiprocessing's resource tracker are beside the point.
  const [first, ...children] = processes
    .filter(({ python }) => python?.main.length)
    .filter((process, index) => index === 0 || userFramesIn(process).length > 0)
  const main = first?.python?.main ?? []
  const called = main.slice(0, Math.max(0, main.findIndex(isUserFrame)))
  const waitsForChild = called.some(({ file }) =>
    /\/(multiprocessing\/|concurrent\/|subprocess\.py)/.test(file),
  )
  return first ? (waitsForChild ? [...children, first] : [first, ...children]) : []
}

/** The user's own frames, in the first process that has any. */
export function userFramesOf(running: RunningProgram | undefined): PythonFrame[] {
  const byProcess = running ? listPythons(running).map(userFramesIn) : []
  return byProcess.find(({ length }) => length > 0) ?? []
}

/** The main stack of the process that says most of where it is. */
export function mainStackOf(running: RunningProgram | undefined): string[] {
  const [python] = running ? listPythons(running) : []
  return python
    ? describeStack(python.python?.main ?? [])
    : (running?.processes[0]?.native[0] ?? [])
}

/** `train.py:18`, the innermost line of the user's own. */
export function lineOf(running: RunningProgram | undefined): string | undefined {
  const [frame] = userFramesOf(running)
  return frame && `${basename(frame.file)}:${frame.line}`
}

export function mpiCallOf(running: RunningProgram | undefined): string | undefined {
  return running?.processes.find(({ mpiCall }) => mpiCall)?.mpiCall
}

/** Inside MPI or PyTorch's distributed code, and so most likely waiting for a peer. */
export function isWaiting(running: RunningProgram): boolean {
  if (mpiCallOf(running)) return true
  const isCollective = ({ file }: PythonFrame): boolean =>
    /\/torch\/(distributed|nn\/parallel)\/|\/_vitest_nccl\/probe\/calls\//.test(file)
  return pythonStacksOf(running).some(({ main }) => {
    const innermost = main.find((frame) => isCollective(frame) || isUserFrame(frame))
    return innermost !== undefined && isCollective(innermost)
  })
}

function nameAll(some: { who: number | string }[]): string {
  const ranks = some.flatMap(({ who }) => (typeof who === 'number' ? who : []))
  const names = some.flatMap(({ who }) => (typeof who === 'string' ? who : []))
  return [...(ranks.length > 0 ? [nameRanks(ascending(ranks))] : []), ...new Set(names)].join(
    ' and ',
  )
}

/** The stacks of the `culprits` come first. */
export function describeStacks(
  all: RunningProgram[],
  culprits: number[] = [],
  extent: Extent = 'folded',
): string[] {
  const isCulprit = ({ who }: RunningProgram): number => Number(culprits.includes(who as number))
  const stillRunning = all.toSorted((left, right) => isCulprit(right) - isCulprit(left))
  const section = (
    title: string,
    read: (running: RunningProgram) => string[],
    joint: string,
  ): string[] => {
    const textOf = (running: RunningProgram): string =>
      [...new Set(read(running).filter(Boolean))].join(`\nand in another ${joint}:\n`)
    return groupBy(stillRunning.filter(textOf), textOf).map(
      (bucket) =>
        `${title} stack of ${nameAll(bucket)}, innermost first:\n${indent(textOf(bucket[0]))}`,
    )
  }
  const pythonOf = (running: RunningProgram): string[] =>
    (extent === 'whole' ? running.processes : listPythons(running)).map((process) =>
      describeProcess(process, extent),
    )
  const nativeOf = ({ processes }: RunningProgram): string[] =>
    processes.flatMap(({ native }) => native.map((lines) => lines.join('\n')))
  const stacks = [
    ...section('Python', pythonOf, 'process'),
    ...section('Native', nativeOf, 'thread'),
  ]
  const handled = stillRunning.flatMap(({ who, processes }) =>
    processes.flatMap(({ exceptions }) =>
      exceptions.map((each) => ({ who, text: summarizeException(each) })),
    ),
  )
  const exceptions = groupBy(handled, ({ text }) => text).map(
    (bucket) => `Still in flight on ${nameAll(bucket)}: ${bucket[0].text}`,
  )
  const ras = stillRunning.find((running) => running.ras)?.ras
  return [...exceptions, ...stacks, ...(ras ? [`NCCL's RAS says:\n${indent(ras.join('\n'))}`] : [])]
}
