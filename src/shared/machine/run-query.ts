import { fork } from 'node:child_process'
import pTimeout from 'p-timeout'
import { compiledFile } from '../package.ts'
import type * as tasks from './tasks.ts'

type Tasks = typeof tasks

export interface QuerySetting {
  env: NodeJS.ProcessEnv
  timeoutMs: number
  signal?: AbortSignal
}

export interface QueryRequest<Name extends keyof Tasks = keyof Tasks> {
  name: Name
  input: Parameters<Tasks[Name]>[0]
  parentPid: number
}

export type QueryAnswer<Value = unknown> = { value: Value } | { error: string }

/** Runs one task in a process of its own, so that this one never loads CUDA or NCCL. */
export async function runQuery<Name extends keyof Tasks>(
  name: Name,
  input: Parameters<Tasks[Name]>[0],
  { env, timeoutMs, signal }: QuerySetting,
): Promise<Awaited<ReturnType<Tasks[Name]>>> {
  // As an argument, so that the task runs while this process is too busy loading Vitest to answer.
  const request: QueryRequest<Name> = { name, input, parentPid: process.pid }
  const child = fork(compiledFile('src/shared/machine/main.js'), [JSON.stringify(request)], {
    env,
    execArgv: [],
    stdio: ['ignore', 'pipe', 'pipe', 'ipc'],
  })
  // What a library prints must not get into the JSON that a command prints.
  for (const stream of [child.stdout, child.stderr])
    stream?.on('data', (chunk: Buffer) => process.stderr.write(chunk))
  const answered = new Promise<QueryAnswer<Awaited<ReturnType<Tasks[Name]>>>>((resolve, reject) => {
    child.on('message', resolve).on('error', reject)
    child.on('exit', () => resolve({ error: 'its process crashed' }))
  })
  try {
    const message = `it gave no answer in ${timeoutMs} ms`
    const answer = await pTimeout(answered, { milliseconds: timeoutMs, message, signal })
    if ('error' in answer) throw new Error(answer.error)
    return answer.value
  } finally {
    child.kill('SIGKILL')
  }
}
