// The Python stacks of programs that had to be stopped.

import { basename } from 'node:path'
import { isLibraryFrame } from '../../shared/parsers/python.ts'
import type { PythonFrame, RunningProgram } from '../../shared/protocol/programs.ts'
import { groupBy, nameRanks, ranksOf } from '../../shared/ranks.ts'
import { indent } from '../../shared/text.ts'

const FRAMES_SHOWN = 8

function describeFrame({ file, line, name }: PythonFrame): string {
  return `${file.replace(/.*\/(site|dist)-packages\//, '')}:${line} in ${name}`
}

/** Down to the user's own outermost frame. A test runner's are of no interest. */
function describeStack(stack: PythonFrame[]): string {
  const outermost = stack.findLastIndex((frame) => !isLibraryFrame(frame))
  const innermost = stack.findIndex((frame) => !isLibraryFrame(frame))
  const start = innermost < FRAMES_SHOWN ? 0 : innermost - FRAMES_SHOWN / 2
  const shown = stack.slice(start, outermost < 0 ? undefined : outermost + 1).slice(0, FRAMES_SHOWN)
  return [...(start > 0 ? ['…'] : []), ...shown.map(describeFrame)].join('\n')
}

/** `train.py:18`, the innermost line of the user's own. */
export function lineOf(running: RunningProgram | undefined): string | undefined {
  const frame = running?.stacks.at(-1)?.find((each) => !isLibraryFrame(each))
  return frame && `${basename(frame.file)}:${frame.line}`
}

/** Inside PyTorch's distributed code, and so most likely waiting for a peer. */
export function isWaiting({ stacks }: RunningProgram): boolean {
  const isCollective = ({ file }: PythonFrame): boolean =>
    /\/torch\/(distributed|nn\/parallel)\//.test(file)
  return stacks.some((stack) => {
    const innermost = stack.find((frame) => isCollective(frame) || !isLibraryFrame(frame))
    return innermost !== undefined && isCollective(innermost)
  })
}

export function describeStacks(stillRunning: RunningProgram[]): string[] {
  const textOf = ({ stacks }: RunningProgram): string =>
    [...new Set(stacks.map(describeStack))].join('\nand in another process:\n')
  const stacks = groupBy(stillRunning.filter(textOf), textOf).map(
    (bucket) =>
      `Python stack of ${nameRanks(ranksOf(bucket))}, innermost first:\n${indent(textOf(bucket[0]))}`,
  )
  const ras = stillRunning.find((running) => running.ras)?.ras
  return [...stacks, ...(ras ? [`NCCL's RAS says:\n${indent(ras.join('\n'))}`] : [])]
}
