// A real NVRTC, which needs no GPU. CUDA_PREFIX is a conda environment that has it.
import { join } from 'node:path'
import { expect, test, vi } from 'vitest'
import { compileFor } from '../../src/rank/comm/kernels/compiler.ts'
import { loadAddon } from '../../src/shared/addon/load.ts'
import { findImageFlaw } from '../../src/shared/parsers/device-code.ts'
import { repository } from '../support/native.ts'

const engine = new (loadAddon(
  join(repository, 'build', `linux-${process.arch}`, 'addon.node'),
).Engine)('host')
await engine.start()
vi.stubEnv('CUDA_HOME', process.env.CUDA_PREFIX)
const compile = (source, cudaVersion = '12.9') =>
  compileFor(engine, { computeCapability: '9.0', cudaVersion }, source, [])

test("it makes a whole cubin, with CUDA's headers at hand", async () => {
  const cubin = Buffer.from(
    await compile('#include <cuda_fp16.h>\nextern "C" __global__ void mine(__half* x) { *x = 1; }'),
  )
  expect([findImageFlaw(cubin), findImageFlaw(cubin.subarray(0, -1))]).toEqual([
    undefined,
    'it is truncated',
  ])
  expect(cubin.includes('mine')).toBe(true)
})

test("an error has the compiler's log", async () => {
  await expect(compile('\n__global__ void k() { nope(); }')).rejects.toThrow(
    /did not compile\nsource\.cu\(2\).*"nope" is undefined/,
  )
})

test('a release that the driver could not load is passed over, and the message says what to install', async () => {
  await expect(compile('', '9.0')).rejects.toThrow(/none loaded.*libnvrtc\.so\.9.*CUDA_HOME/s)
})
