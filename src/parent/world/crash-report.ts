import { basename } from 'node:path'
import { type CrashTrace, parseCrashTrace } from '../../shared/parsers/crash-trace.ts'
import { isUserFrame, placeOf } from '../../shared/parsers/python.ts'
import { type RankProcess, signalName } from '../../shared/process/process-tree.ts'
import { describeCall } from '../../shared/protocol/call-text.ts'
import type { PythonDeath } from '../../shared/protocol/messages/pytest.ts'
import type { Ending } from '../../shared/protocol/programs.ts'
import type { Origin } from '../../shared/protocol/states.ts'
import type { CallRecord, Fault } from '../../shared/protocol/verdicts.ts'
import { toErrorData } from '../../shared/pytest/errors.ts'
import { groupBy, ranksOf } from '../../shared/ranks.ts'
import { indent } from '../../shared/text.ts'
import type { Host } from '../placement/host.ts'
import { describeStack } from '../programs/stacks.ts'
import { minorityFirst } from '../verdicts/error-merge.ts'
import type { WorldParts } from './round.ts'

const CALLS_SHOWN = 5

interface Death {
  rank: number
  ending: Ending
  process: RankProcess
  host: Host
  /** What it was doing, if it was not waiting for its peers. */
  step: string | undefined
  calls: CallRecord[]
  python: PythonDeath | undefined
}

function headlineOf({ ending, step, host, python }: Death): string {
  const subject = python ? 'Python' : 'The process'
  const when = `${step ? `in ${step}` : 'while it waited for the other ranks'}${host.isRemote ? `, on ${host.name}` : ''}`
  switch (ending.how) {
    case 'lost':
      return ending.reason
    case 'unrunnable':
      return `${subject} could not be run: ${ending.reason}`
    case 'exit':
      return `${subject} exited with status ${ending.status} ${when}.`
    case 'killed':
      return `${subject} was killed ${when}.`
    case 'signal':
      return `${subject} was killed by ${ending.signal} ${when}.${ending.signal === 'SIGKILL' ? ' The pool did not send it: suspect the out-of-memory killer (see dmesg) or a job scheduler.' : ''}`
  }
}

function traceOf({ ending, process, python }: Death): CrashTrace | undefined {
  const trace = parseCrashTrace((python ?? process).crashTrace)
  // The Python stack says what the interpreter's own frames would.
  const interpreted = trace?.frames.findIndex(({ symbol }) => symbol.startsWith('_PyEval_')) ?? -1
  if (python && interpreted > 0) trace?.frames.splice(interpreted)
  // Under a wrapper, the status is the wrapper's, and only the trace knows of the signal.
  const isSurvived = trace && ending.how === 'signal' && ending.signal !== signalName(trace.signal)
  return isSurvived ? undefined : trace
}

/** The signal, and the frame that crashed. The C and C++ runtimes only pass an abort on. */
function originOf(death: Death): Origin {
  const { ending } = death
  const frame = traceOf(death)?.frames.find(
    ({ file }) => !/\blib(c|stdc\+\+|gcc_s|pthread)[.-]/.test(file),
  )
  const line = death.python?.stack.find(isUserFrame)
  const native = frame?.file ? `${basename(frame.file)}+0x${frame.offset}` : ''
  return {
    detail: ending.how === 'signal' ? ending.signal : ending.how,
    place: line ? placeOf(line) : native,
  }
}

async function describeNativeStack(death: Death): Promise<[string, string[]]> {
  const { host } = death
  const trace = traceOf(death)
  if (!trace) return ['', []]
  const address = trace.address ? ` at address ${trace.address}` : ''
  return [
    `Native stack (${signalName(trace.signal)}${address})`,
    await host.ask('symbolize', trace.frames).catch(() => []),
  ]
}

async function describeDeath(death: Death, whose: string): Promise<string> {
  const sections: [string, string[]][] = [
    ['Python stack', describeStack(death.python?.stack ?? [])],
    await describeNativeStack(death),
    [
      'Last calls',
      death.calls
        .slice(-CALLS_SHOWN)
        .map(
          ({ call, state }) =>
            `${describeCall(call)}${state === 'waiting' ? ' (waiting for its peers)' : ''}`,
        ),
    ],
    ['Last output', death.process.lastOutput],
  ]
  const filled = sections.filter(([, lines]) => lines.length > 0)
  return [
    headlineOf(death),
    ...filled.map(([title, lines]) => `${title}${whose}:\n${indent(lines.join('\n'))}`),
  ].join('\n')
}

function describeLostNode(deaths: Death[]): Fault[] {
  const [first] = deaths
  const own = deaths.filter(({ ending }) => ending.how === 'lost' && ending.wasOnThatNode)
  return first
    ? [
        {
          kind: 'crash',
          ranks: ranksOf(own),
          error: { name: 'NodeLostError', message: headlineOf(first) },
        },
      ]
    : []
}

/** One fault for each way in which ranks died, with the details of the first such rank. */
async function explainDeaths(deaths: Death[]): Promise<Fault[]> {
  const isLost = ({ ending }: Death): boolean => ending.how === 'lost'
  const own = groupBy(
    deaths.filter((death) => !isLost(death)),
    (death) => JSON.stringify([death.ending, originOf(death)]),
  ).map(async (group): Promise<Fault> => {
    const [first] = group
    const kind =
      first.ending.how === 'unrunnable' ? 'setup' : first.ending.how === 'exit' ? 'exit' : 'crash'
    const [name, frames] = ['RankDiedError', first.python?.stack.filter(isUserFrame)]
    const message = await describeDeath(first, group.length > 1 ? ` of rank ${first.rank}` : '')
    return {
      kind,
      ranks: ranksOf(group),
      error: frames?.length
        ? toErrorData({ name, message, frames, related: [] })
        : { name, message },
      origin: originOf(first),
    }
  })
  return [...describeLostNode(deaths.filter(isLost)), ...minorityFirst(await Promise.all(own))]
}

/** Kills what is left of the ranks. Resolves, when all are gone, to the faults that explain why. */
export async function killAndExplain(
  { plan, processes, watchdog }: WorldParts,
  callsOf: (rank: number) => CallRecord[],
): Promise<Fault[]> {
  watchdog.stop()
  const unkillable = await processes.killAll()
  const deaths = processes.ranks.flatMap((rank) => {
    const ending = processes.deaths.get(rank)
    const [process, host] = [processes.processOf(rank), plan.slots[rank]?.host]
    const step = (processes.requests.get(rank) ?? watchdog.stepOf(rank))?.label
    return ending && process && host
      ? {
          rank,
          host,
          ending,
          process,
          step,
          calls: callsOf(rank),
          python: processes.pythonDeaths.get(rank),
        }
      : []
  })
  const faults = [...(await explainDeaths(deaths)), ...(processes.lostError?.faults ?? [])]
  if (unkillable.length === 0) return faults
  const message =
    'SIGKILL did not end the process. It is stuck in the kernel, which usually means a driver fault: see dmesg.'
  return [
    ...faults,
    { kind: 'timeout', ranks: unkillable, error: { name: 'TimeoutError', message } },
  ]
}
