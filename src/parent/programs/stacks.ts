// The Python stacks of programs that had to be stopped.

import { basename } from 'node:path'
import { isRunnerFrame, isUserFrame, placeOf } from '../../shared/parsers/python.ts'
import type { RunningProgram } from '../../shared/protocol/programs.ts'
import type { PythonFrame, PythonStacks } from '../../shared/protocol/python.ts'
import { summarizeException } from '../../shared/pytest/errors.ts'
import { groupBy, nameRanks, ranksOf } from '../../shared/ranks.ts'
import { indent } from '../../shared/text.ts'

const FRAMES_SHOWN = 8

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

function describeProcess({ main, otherThreads }: PythonStacks): string {
  const others = groupBy(
    otherThreads.map((stack) => describeStack(stack).join('\n')).filter(Boolean),
    String,
  ).map(
    (alike) =>
      `and in ${alike.length > 1 ? `${alike.length} other threads` : 'another thread'}:\n${indent(alike[0])}`,
  )
  return [...describeStack(main), ...others].join('\n')
}

/** `train.py:18`, the innermost line of the user's own. */
export function lineOf(running: RunningProgram | undefined): string | undefined {
  const frame = running?.stacks.at(-1)?.main.find(isUserFrame)
  return frame && `${basename(frame.file)}:${frame.line}`
}

/** Inside PyTorch's distributed code, and so most likely waiting for a peer. */
export function isWaiting({ stacks }: RunningProgram): boolean {
  const isCollective = ({ file }: PythonFrame): boolean =>
    /\/torch\/(distributed|nn\/parallel)\/|\/_vitest_nccl\/calls\.py$/.test(file)
  return stacks.some(({ main }) => {
    const innermost = main.find((frame) => isCollective(frame) || isUserFrame(frame))
    return innermost !== undefined && isCollective(innermost)
  })
}

export function describeStacks(stillRunning: RunningProgram[]): string[] {
  const textOf = ({ stacks }: RunningProgram): string =>
    [...new Set(stacks.map(describeProcess).filter(Boolean))].join('\nand in another process:\n')
  const stacks = groupBy(stillRunning.filter(textOf), textOf).map(
    (bucket) =>
      `Python stack of ${nameRanks(ranksOf(bucket))}, innermost first:\n${indent(textOf(bucket[0]))}`,
  )
  const handled = stillRunning.flatMap(({ rank, exceptions = [] }) =>
    exceptions.map((exception) => ({ rank, text: summarizeException(exception) })),
  )
  const exceptions = groupBy(handled, ({ text }) => text).map(
    (bucket) => `Still in flight on ${nameRanks(ranksOf(bucket))}: ${bucket[0].text}`,
  )
  const ras = stillRunning.find((running) => running.ras)?.ras
  return [...exceptions, ...stacks, ...(ras ? [`NCCL's RAS says:\n${indent(ras.join('\n'))}`] : [])]
}
