import { join } from 'node:path'
import { pathToFileURL } from 'node:url'
import type * as Vitest from 'vitest'
import type * as Worker from 'vitest/worker'
import type { RawError } from '../../shared/protocol/verdicts.ts'

export interface VitestModules
  extends Pick<typeof Vitest, 'TestRunner' | 'expect' | 'test' | 'describe' | 'afterAll'> {
  worker: typeof Worker
  processError(error: unknown, diffOptions: unknown): RawError
}

/** From the Vitest that is running, which a linked copy of this package would not resolve. */
export async function importVitest(dist: string): Promise<VitestModules> {
  const load = <T>(file: string): Promise<T> =>
    import(pathToFileURL(join(dist, file)).href) as Promise<T>
  const [worker, { TestRunner, expect, test, describe, afterAll }, { processError }] =
    await Promise.all([
      load<typeof Worker>('worker.js'),
      load<typeof Vitest>('index.js'),
      load<{ processError: VitestModules['processError'] }>('browser.js'),
    ])
  return { worker, TestRunner, expect, test, describe, afterAll, processError }
}

/** Vitest 4 forgets only what the watcher names, and Vitest 5 expects a fresh worker. */
export function forgetModules(): void {
  const state = Reflect.get(globalThis, '__vitest_worker__') as Vitest.WorkerGlobalState | undefined
  const mocker = Reflect.get(globalThis, '__vitest_mocker__') as { reset?(): void } | undefined
  mocker?.reset?.()
  for (const [id, module] of state?.evaluatedModules.idToModuleMap ?? [])
    if (!/\/vitest\/dist\/|\/@vitest\//.test(id)) state?.evaluatedModules.invalidateModule(module)
}
