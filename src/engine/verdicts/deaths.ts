// The account of a process's death: a rank's, its Python's, a program's or a child's.

import { basename } from 'node:path'
import { type CrashTrace, parseCrashTrace } from '../../shared/parsers/crash-trace.ts'
import { isUserFrame, placeOf } from '../../shared/parsers/python.ts'
import { signalName } from '../../shared/process/process-tree.ts'
import { describeCall } from '../../shared/protocol/call-text.ts'
import type { Crash, Ending } from '../../shared/protocol/programs.ts'
import type { PythonFrame } from '../../shared/protocol/python.ts'
import type { Origin } from '../../shared/protocol/states.ts'
import type { CallRecord, Fault } from '../../shared/protocol/verdicts.ts'
import { toErrorData } from '../../shared/pytest/errors.ts'
import { ascending, groupBy } from '../../shared/ranks.ts'
import { indent } from '../../shared/text.ts'
import type { Host } from '../placement/host.ts'
import { describeStack } from '../watching/stacks.ts'
import { minorityFirst } from './error-merge.ts'

const CALLS_SHOWN = 5
/** The C and C++ runtimes only pass an abort on. */
const RUNTIME = /\blib(c|stdc\+\+|gcc_s|pthread)[.-]/

export interface CrashFacts {
  trace: CrashTrace | undefined
  /** A line for each of the trace's frames. */
  nativeStack: string[]
  stack: PythonFrame[]
}

export interface Death {
  /** None for a process that is no rank. */
  rank: number | undefined
  /** What died, as the start of a sentence. */
  subject: string
  /** Such as "in the test". */
  when?: string
  ending: Ending
  /** The exception that came before it, on one line. */
  reason?: string | undefined
  /** What tells its cause from another's, if the crash does not. */
  origin?: Origin | undefined
  crash: CrashFacts | undefined
  calls: CallRecord[]
  lastOutput: string[]
}

/** Reads the program's own files for its symbols, so it takes a moment. */
export async function examineCrash(
  host: Host | undefined,
  ending: Ending | undefined,
  crash: Crash | undefined,
): Promise<CrashFacts | undefined> {
  const trace = crash && parseCrashTrace(crash.trace)
  // Under a wrapper, the status is the wrapper's, and only the trace knows of the signal.
  if (!trace || (ending?.how === 'signal' && ending.signal !== signalName(trace.signal)))
    return undefined
  // The Python stack says what the interpreter's own frames would.
  const interpreted = trace.frames.findIndex(({ symbol }) => symbol.startsWith('_PyEval_'))
  if (crash.stack.length > 0 && interpreted > 0) trace.frames.splice(interpreted)
  const nativeStack = (await host?.ask('symbolize', trace.frames).catch(() => [])) ?? []
  return { trace, nativeStack, stack: crash.stack }
}

export function describeEnding(ending: Ending): string {
  if (ending.how === 'unrunnable') return `could not be run: ${ending.reason}`
  if (ending.how === 'unreadable')
    return `sent a message that the pool cannot read (${ending.reason}), and was stopped`
  if (ending.how === 'exit') return `exited with status ${ending.status}`
  return ending.how === 'signal' ? `was killed by ${ending.signal}` : 'was stopped'
}

function headlineOf({ subject, ending, when, reason }: Death): string {
  const sentence = `${subject} ${describeEnding(ending)}`
  if (ending.how === 'unrunnable') return sentence
  if (reason) return `${sentence}${ending.how === 'exit' ? ':' : ', after'} ${reason}`
  const whole = when ? `${sentence} ${when}.` : sentence
  if (ending.how !== 'signal' || ending.signal !== 'SIGKILL') return whole
  const sender = ending.isOutOfMemory
    ? 'The kernel sent it, since the machine or the container was out of memory.'
    : 'The pool did not send it: suspect the program itself, a job scheduler or another process.'
  return `${whole}${when ? '' : '.'} ${sender}`
}

/** The signal, and the frame that crashed. */
function originOf({ ending, crash, origin }: Death): Origin {
  const frame = crash?.trace?.frames.find(({ file }) => !RUNTIME.test(file))
  const line = crash?.stack.find(isUserFrame)
  const native = frame?.file ? `${basename(frame.file)}+0x${frame.offset}` : undefined
  return (
    origin ?? {
      detail: ending.how === 'signal' ? ending.signal : ending.how,
      place: line ? placeOf(line) : native,
    }
  )
}

function describeDeath(death: Death, whose: string): string {
  const { trace, nativeStack = [], stack = [] } = death.crash ?? {}
  const address = trace?.address ? ` at address ${trace.address}` : ''
  const calls = death.calls
    .slice(-CALLS_SHOWN)
    .map(
      ({ call, state }) =>
        `${describeCall(call)}${state === 'waiting' ? ' (waiting for its peers)' : ''}`,
    )
  const sections: [string, string[]][] = [
    ['Python stack', describeStack(stack)],
    [`Native stack (${trace && signalName(trace.signal)}${address})`, nativeStack],
    ['Last calls', calls],
    ['Last output', death.lastOutput],
  ]
  const filled = sections.filter(([, lines]) => lines.length > 0)
  return [
    headlineOf(death),
    ...filled.map(([title, lines]) => `${title}${whose}:\n${indent(lines.join('\n'))}`),
  ].join('\n')
}

/** One fault for each way in which processes died, with the details of the first such. */
export function explainDeaths(deaths: Death[]): Fault[] {
  const faults = groupBy(deaths, (death) =>
    JSON.stringify([
      death.ending,
      death.reason,
      originOf(death),
      death.rank === undefined && death.subject,
    ]),
  ).map((group): Fault => {
    const [first] = group
    const { how } = first.ending
    const ranks = ascending(group.flatMap(({ rank }) => rank ?? []))
    const [name, frames] = ['RankDiedError', first.crash?.stack.filter(isUserFrame)]
    const message = describeDeath(first, ranks.length > 1 ? ` of rank ${first.rank}` : '')
    return {
      kind: how === 'unrunnable' ? 'setup' : how === 'exit' ? 'exit' : 'crash',
      ranks,
      error: frames?.length
        ? toErrorData({ name, message, frames, related: [] })
        : { name, message },
      origin: originOf(first),
    }
  })
  return minorityFirst(faults)
}
