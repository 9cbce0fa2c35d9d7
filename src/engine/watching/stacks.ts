// The stacks of programs that had to be stopped.

import { basename } from 'node:path'
import { isRunnerFrame, isUserFrame, placeOf } from '../../shared/parsers/python.ts'
import type { ExaminedProcess } from '../../shared/protocol/process-events.ts'
import type { PythonFrame, PythonStacks } from '../../shared/protocol/python.ts'
import { summarizeException } from '../../shared/pytest/errors.ts'
import { groupBy, nameRanks } from '../../shared/ranks.ts'
import { indent } from '../../shared/text.ts'

const FRAMES_SHOWN = 8

/** The live processes of one rank, or one that is no rank and goes by its name. */
export interface RunningProgram {
  who: number | string
  processes: ExaminedProcess[]
  ras: string[] | undefined
}

export function pythonStacksOf(running: RunningProgram | undefined): PythonStacks[] {
  return running?.processes.flatMap(({ python }) => (python?.main.length ? python : [])) ?? []
}

function describeFrames(frames: PythonFrame[]): string[] {
  const shown = frames.slice(0, FRAMES_SHOWN).map((frame) => `${placeOf(frame)} in ${frame.name}`)
  return frames.length > FRAMES_SHOWN ? [...shown, '…'] : shown
}

/** The user's frames, and then those of the libraries that their innermost line had called. */
export function describeStack(stack: PythonFrame[]): string[] {
  const frames = stack.filter((frame) => !isRunnerFrame(frame))
  const innermost = frames.findIndex(isUserFrame)
  if (innermost < 0) return describeFrames(frames)
  const own = describeFrames(frames.slice(innermost, frames.findLastIndex(isUserFrame) + 1))
  const called = describeFrames(frames.slice(0, innermost))
  return called.length > 0
    ? [...own, 'which had called, innermost first:', ...called.map(indent)]
    : own
}

function describeProcess({
  main,
  otherThreads,
  mpiCall,
}: PythonStacks & Pick<ExaminedProcess, 'mpiCall'>): string {
  const others = groupBy(
    otherThreads.map((stack) => describeStack(stack).join('\n')).filter(Boolean),
    String,
  ).map(
    (alike) =>
      `and in ${alike.length > 1 ? `${alike.length} other threads` : 'another thread'}:\n${indent(alike[0])}`,
  )
  return [...(mpiCall ? [mpiCall] : []), ...describeStack(main), ...others].join('\n')
}

/** The user's own frames, in the first process that has any. */
export function userFramesOf(running: RunningProgram | undefined): PythonFrame[] {
  const byProcess = pythonStacksOf(running).map(({ main }) => main.filter(isUserFrame))
  return byProcess.find(({ length }) => length > 0) ?? []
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
  return [...(ranks.length > 0 ? [nameRanks(ranks)] : []), ...new Set(names)].join(' and ')
}

export function describeStacks(stillRunning: RunningProgram[]): string[] {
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
  // Helpers such as multiprocessing's resource tracker are beside the point.
  const pythonOf = (running: RunningProgram): string[] =>
    running.processes
      .flatMap(({ python, mpiCall }) => (python?.main.length ? { ...python, mpiCall } : []))
      .filter(({ main }, index) => index === 0 || main.some(isUserFrame))
      .map(describeProcess)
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
