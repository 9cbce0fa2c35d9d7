import { expect, test } from 'vitest'
import { planLaunch } from '../../../../../src/rank/comm/kernels/kernel-launch.ts'
import { findImageFlaw, plainKernelName } from '../../../../../src/shared/parsers/device-code.ts'

const ONE = { grid: 1, block: 1 }
const UNTOLD = { mostThreads: 256 }
const TOLD = {
  ...UNTOLD,
  parameters: [
    { offset: 0, bytes: 1 },
    { offset: 16, bytes: 4 },
  ],
}

test('arguments go where the driver says, or else where their sizes align them', () => {
  const values = [{ int8: -1 }, { uint32: 0x01020304 }]
  const hex = (facts) => Buffer.from(planLaunch('k', facts, ONE, values).arguments).toString('hex')
  expect([hex(UNTOLD), hex(TOLD)]).toEqual(['ff00000004030201', `ff${'00'.repeat(15)}04030201`])
})

test.for([
  [ONE, [{ int8: 1 }], 'takes 2 arguments, of 1, 4 bytes, but got 1'],
  [ONE, [{ int8: 1 }, { int64: 1 }], "Argument 2 of kernel 'k' has 4 bytes, but got int64, of 8"],
  [ONE, [7, 7], 'such as { int32: 7 } or { float32: 7 }'],
  [ONE, [{ int8: 300 }, { int32: 1 }], 'Argument 1'],
  [{ grid: 0, block: 1 }, [], 'grid must be a whole number from 1'],
  [{ grid: [1, 70_000], block: 1 }, [], 'grid[1] must be a whole number from 1 to 65535'],
  [{ grid: 1, block: [32, 32] }, [], "block has 1024 threads, and kernel 'k' can have 256"],
  [undefined, [], 'takes its options as an object'],
])('%j with %j is refused', ([shape, values, message]) => {
  expect(() => planLaunch('k', TOLD, shape, values)).toThrow(message)
})

test('a file that the driver would read past, or not understand, is refused', () => {
  const cubin = Buffer.alloc(128)
  cubin.write('\x7fELF', 'latin1')
  cubin.writeUInt16LE(190, 18)
  cubin.writeBigUInt64LE(64n, 40)
  cubin.writeUInt16LE(64, 58)
  cubin.writeUInt16LE(1, 60)
  const images = [
    cubin,
    cubin.subarray(0, 100),
    Buffer.from('// a\n.version 8.0\n'),
    Buffer.from('__global__ void k() {}'),
    Buffer.alloc(0),
  ]
  expect(images.map(findImageFlaw)).toEqual([
    undefined,
    'it is truncated',
    undefined,
    expect.stringContaining('device.compile()'),
    expect.stringContaining('none of'),
  ])
})

test('mangled names are read as they were written', () => {
  expect(['_Z5scalePf4Pair', '_ZN4ours3addEPff', 'plain'].map(plainKernelName)).toEqual([
    'scale',
    'ours::add',
    'plain',
  ])
})
