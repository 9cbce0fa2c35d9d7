import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { expect, onTestFinished, test } from 'vitest'
import { binariesIn, packagedFolder } from '../../../../src/shared/addon/binaries.ts'
import { repository, versionOnlyNccl } from '../../../support/native.ts'
import { childrenOf, isAlive, readProc } from '../../../support/processes.ts'

const PATIENCE = { timeout: 30_000 }

/** A process that starts a query, and whose event loop then never turns. Resolves to it and the query's id. */
async function startBusyParent(name, input) {
  const all = { ...input, addonPath: binariesIn(packagedFolder()).addon }
  const script = `
    import { writeSync } from 'node:fs'
    import { runQuery } from ${JSON.stringify(`${repository}/dist/src/shared/machine/run-query.js`)}
    runQuery('${name}', ${JSON.stringify(all)}, { env: process.env, timeoutMs: 60_000 })
    writeSync(1, 'started')
    Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0)`
  const parent = spawn(process.execPath, ['--input-type=module', '-e', script])
  onTestFinished(() => void parent.kill('SIGKILL'))
  await once(parent.stdout, 'data')
  const [query] = childrenOf(parent.pid)
  expect(isAlive(query)).toBe(true)
  onTestFinished(() => void (isAlive(query) && process.kill(query, 'SIGKILL')))
  return { parent, query }
}

const hasLoaded = (pid, library) => readProc(pid, 'maps').includes(library)

test('a task begins while its parent is busy, and ends with that parent though it hangs', async () => {
  const library = versionOnlyNccl(23_203, '-DHANG')
  const { parent, query } = await startBusyParent('inspectLibrary', { library })
  await expect.poll(() => hasLoaded(query, library), PATIENCE).toBe(true)
  parent.kill('SIGKILL')
  await expect.poll(() => isAlive(query), PATIENCE).toBe(false)
})

test('a query whose parent is killed as it starts does not stay', async () => {
  const library = versionOnlyNccl(23_203, '-DHANG')
  const { parent, query } = await startBusyParent('inspectLibrary', { library })
  process.kill(query, 'SIGSTOP')
  parent.kill('SIGKILL')
  await once(parent, 'exit')
  if (isAlive(query)) process.kill(query, 'SIGCONT')
  await expect.poll(() => isAlive(query), PATIENCE).toBe(false)
})
