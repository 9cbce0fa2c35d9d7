import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { join } from 'node:path'
import { expect, onTestFinished, test } from 'vitest'
import { freePorts } from '../../../../src/engine/placement/ports.ts'
import { repository } from '../../../support/native.ts'

test('two runs never choose one port, nor one that Linux hands out by itself', async () => {
  const compiled = join(repository, 'dist/src/engine/placement/ports.js')
  const script = `const { freePorts } = await import(${JSON.stringify(compiled)})
    console.log((await freePorts(250, '127.0.0.1')).join())
    process.stdin.resume()`
  const other = spawn(process.execPath, ['--input-type=module', '-e', script])
  onTestFinished(() => void other.kill())
  const [printed] = await once(other.stdout, 'data')
  // Left to chance, about eight would be equal.
  const all = [...`${printed}`.split(',').map(Number), ...(await freePorts(250, '127.0.0.1'))]
  expect(new Set(all).size).toBe(500)
  expect(Math.max(...all)).toBeLessThan(32_768)
})
