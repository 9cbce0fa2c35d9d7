import fc from 'fast-check'
import { expect, test } from 'vitest'
import { bytesPerElement, decode, encode } from '../../../../src/rank/comm/buffers/dtypes.ts'
import { operation } from '../../../../src/rank/comm/calls/plan.ts'
import { binariesIn, packagedFolder } from '../../../../src/shared/addon/binaries.ts'
import { loadAddon } from '../../../../src/shared/addon/load.ts'
import { DTYPES } from '../../../../src/shared/protocol/calls.ts'

const addon = loadAddon(binariesIn(packagedFolder()).addon)

async function connected() {
  const engine = new addon.Engine('host')
  await engine.start()
  await engine.connect(1, await engine.makeUniqueId(), 1, 0)
  return engine
}

// A crash would take this test's process with it.
test('no sequence of calls with any arguments crashes the addon', async () => {
  const small = fc.integer({ min: 0, max: 12 })
  const number = fc.oneof(
    { arbitrary: small, weight: 6 },
    fc.constantFrom(-1, 0.5, Number.NaN, 2 ** 31, 2 ** 53 - 1, 2 ** 61, Infinity),
  )
  const place = fc.record({
    id: fc.integer({ min: 0, max: 3 }),
    offset: fc.oneof(fc.constant(0), number),
  })
  const bytes = fc.uint8Array({ maxLength: 9 })
  const operations = fc.array(
    fc.record({
      kind: small,
      dtype: small,
      reduction: fc.nat(6),
      count: number,
      peer: fc.nat(1),
      input: place,
      output: place,
      factor: bytes,
    }),
    { maxLength: 2 },
  )
  const anything = fc.oneof(
    number,
    place,
    bytes,
    operations,
    fc.anything({ withBigInt: true, withTypedArray: true }),
  )
  const methods = [
    'start',
    'allocate',
    'release',
    'write',
    'fill',
    'read',
    'synchronize',
    'connect',
    'split',
    'run',
    'checkHealth',
    'interrupt',
    'close',
    'holds',
    'lend',
    'makeCurrent',
    'compile',
    'loadModule',
    'describeKernel',
    'launchKernel',
    'unloadModule',
  ]
  const call = fc.oneof(
    fc.tuple(fc.constantFrom(...methods), fc.array(anything, { maxLength: 4 })),
    fc.tuple(fc.constant('run'), fc.tuple(fc.constant(1), operations)),
    fc.tuple(
      fc.constantFrom('write', 'fill', 'read'),
      fc.tuple(place, fc.oneof(number, bytes), bytes),
    ),
  )
  const tally = { fulfilled: 0, rejected: 0 }
  await fc.assert(
    fc.asyncProperty(fc.array(call, { minLength: 40, maxLength: 40 }), async (calls) => {
      const engine = await connected()
      for (const size of [0, 16, 96]) engine.allocate(size, false)
      for (const { status } of await Promise.allSettled(
        calls.map(async ([name, values]) => engine[name](...values)),
      ))
        tally[status]++
    }),
    { seed: 10, numRuns: 300 },
  )
  expect(Math.min(tally.fulfilled, tally.rejected)).toBeGreaterThan(500)
})

test('an engine refuses work before it has started, and a stranger as its receiver', () => {
  expect(() => new addon.Engine('host').allocate(1, false)).toThrow('has not started')
  expect(() => addon.Engine.prototype.allocate.call({}, 1)).toThrow(
    /Illegal invocation|Invalid argument/,
  )
  expect(() => addon.inspectLibrary('libm.so.6')).toThrow(/libm.* has no ncclGetVersion/)
})

test.for(DTYPES.filter((dtype) => /16|float8/.test(dtype)))(
  'the host backend rounds a %s product as the JavaScript side does',
  async (dtype) => {
    const engine = await connected()
    const codes = (
      bytesPerElement(dtype) === 1 ? new Uint8Array(256) : new Uint16Array(65_536)
    ).map((_, code) => code)
    const place = { id: engine.allocate(codes.byteLength, false).id, offset: 0 }
    await engine.write(place, new Uint8Array(codes.buffer))
    const reduction = { name: 'preMulSum', factor: encode([0.75], dtype) }
    await engine.run(1, [
      operation('allReduce', dtype, codes.length, { input: place, output: place, reduction }),
    ])

    // Sums and products in float8 saturate, as CUDA's do.
    const limit = dtype === 'float8e5m2' ? 57_344 : Infinity
    const products = Array.from(decode(codes.buffer, dtype), (value) =>
      Math.max(-limit, Math.min(limit, value * 0.75)),
    )
    expect(decode(await engine.read(place, codes.byteLength), dtype)).toEqual(
      decode(encode(products, dtype).buffer, dtype),
    )
  },
)
