import { isRunnerFrame, isUserFrame, placeOf } from '../parsers/python.ts'
import type { PythonError, PythonException, PythonFrame } from '../protocol/python.ts'
import type { ErrorData } from '../protocol/verdicts.ts'

// Python's exceptions, as the errors that Vitest shows.

const ADVICE = new Map([
  [
    'BdbQuit',
    'A debugger needs a terminal. Set debugRank, or VITEST_NCCL_DEBUG_RANK, to give a rank one.',
  ],
])

/** As V8 writes frames, so that Vitest draws a code frame. */
function stackLine({ name, file, line, column = 1 }: PythonFrame): string {
  return `\n    at ${name} (${file}:${line}:${column})`
}

/** `ValueError: no such size (tests/helpers.py:9)` */
export function summarizeException({ name, message, frames }: PythonException): string {
  const frame = frames.find(isUserFrame) ?? frames.find((each) => !isRunnerFrame(each))
  return `${name}: ${message}${frame ? ` (${placeOf(frame)})` : ''}`
}

export function toErrorData({ name, frames, related, subtest, ...error }: PythonError): ErrorData {
  const message = [
    error.message.trim() || name,
    ...(subtest ? [`In the subtest ${subtest}.`] : []),
    ...related.map((each) => `Caused by ${summarizeException(each)}`),
    ...(ADVICE.has(name) ? [ADVICE.get(name)] : []),
  ].join('\n')
  const lines = frames.filter((frame) => !isRunnerFrame(frame)).map(stackLine)
  return { name, message, stack: `${name}: ${message}${lines.join('')}` }
}

export function toError(error: PythonError): Error {
  return Object.assign(new Error(), toErrorData(error))
}
