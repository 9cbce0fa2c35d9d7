import { type ChildProcessByStdio, spawn } from 'node:child_process'
import { once } from 'node:events'
import type { Readable } from 'node:stream'

const LONGEST_RUN_MS = 600_000

/** By name. A run's wall time is `seconds`, and the others come from its `figure` lines. */
export type Figures = Record<string, number>

export interface Contender {
  run(): Promise<Figures>
  /** It takes so long that it gets fewer rounds. */
  isSlow?: boolean
}

export type Contenders = Record<string, Contender>

export interface Command {
  words: string[]
  cwd: string
  env?: NodeJS.ProcessEnv
  /** What its output must show, so that a run which did nothing cannot look fast. */
  proof: Pick<RegExp, 'test'>
  status?: number | 'any'
}

export function start({ words: [program = '', ...rest], cwd, env }: Omit<Command, 'proof'>): {
  child: ChildProcessByStdio<null, Readable, Readable>
  output: () => string
} {
  const child = spawn(program, rest, {
    cwd,
    env: { ...process.env, NO_COLOR: '1', ...env },
    stdio: ['ignore', 'pipe', 'pipe'],
    timeout: LONGEST_RUN_MS,
  })
  let output = ''
  for (const stream of [child.stdout, child.stderr]) {
    stream.setEncoding('utf8').on('data', (text: string) => {
      output += text
      child.emit('output')
    })
  }
  return { child, output: () => output }
}

export async function time(command: Command): Promise<Figures> {
  const startedAt = performance.now()
  const { child, output } = start(command)
  const [status] = (await once(child, 'close')) as [number | null]
  const seconds = (performance.now() - startedAt) / 1000
  if (![status, 'any'].includes(command.status ?? 0) || !command.proof.test(output()))
    throw new Error(
      `${command.words.join(' ')} ended with status ${status}:\n${output().slice(-2000)}`,
    )
  const published = Array.from(
    output().matchAll(/figure (\w+) (\S+)/g),
    ([, name = '', value]) => [name, Number(value)] as const,
  )
  return { seconds, ...Object.fromEntries(published) }
}
