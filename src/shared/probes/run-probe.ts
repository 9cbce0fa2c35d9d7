import pTimeout from 'p-timeout'
import { Tinypool } from 'tinypool'
import { compiledFile } from '../package.ts'
import { messageOf } from '../text.ts'
import type * as tasks from './tasks.ts'

type Tasks = typeof tasks

export interface ProbeSetting {
  env: NodeJS.ProcessEnv
  timeoutMs: number
  signal?: AbortSignal
}

/** Runs one task in a process of its own, so that this one never loads CUDA or NCCL. */
export async function runProbe<Name extends keyof Tasks>(
  name: Name,
  input: Parameters<Tasks[Name]>[0],
  { env, timeoutMs, signal }: ProbeSetting,
): Promise<Awaited<ReturnType<Tasks[Name]>>> {
  const pool = new Tinypool({
    filename: compiledFile('src/shared/probes/tasks.js'),
    runtime: 'child_process',
    minThreads: 0,
    maxThreads: 1,
    execArgv: [],
    env: env as Record<string, string>,
  })
  try {
    const message = `it gave no answer in ${timeoutMs} ms`
    return (await pTimeout(pool.run(input, { name }), {
      milliseconds: timeoutMs,
      message,
      signal,
    })) as Awaited<ReturnType<Tasks[Name]>>
  } catch (error) {
    const reason = messageOf(error)
    throw new Error(reason.includes('exited unexpectedly') ? 'its process crashed' : reason, {
      cause: error,
    })
  } finally {
    pool.destroy().catch(() => {})
  }
}
