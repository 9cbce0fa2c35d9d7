import fc from 'fast-check'
import { expect, test } from 'vitest'
import { encodeFrame, FrameReader } from '../../../../src/shared/protocol/frames.ts'

test('frames survive being cut anywhere', () => {
  fc.assert(
    fc.property(
      fc.array(fc.oneof(fc.string(), fc.bigInt(), fc.array(fc.double()))),
      fc.integer({ min: 1, max: 40 }),
      (values, step) => {
        const [bytes, reader, read] = [
          Buffer.concat(values.map(encodeFrame)),
          new FrameReader(),
          [],
        ]
        for (let start = 0; start < bytes.length; start += step)
          read.push(...reader.read(bytes.subarray(start, start + step)))
        expect(read).toEqual(values)
      },
    ),
    { seed: 12 },
  )
})
