import nodeAssert from 'node:assert'
import { assert, describe, vi } from 'vitest'
import { expect, rank, test, worldSize } from 'vitest-pool-nccl/fixtures'

const CURE = 'await expect(a).toHaveValues(b)'

class Layer {
  constructor(weights) {
    this.weights = weights
  }

  get size() {
    return this.weights.length
  }
}

class Sealed {
  #state

  constructor(state) {
    this.name = 'sealed'
    this.#state = state
  }

  open() {
    return this.#state
  }
}

const calledWith = (...values) => {
  const spy = vi.fn((value) => value)
  for (const value of values) spy(value)
  return spy
}

const CONTAINERS = {
  itself: (x) => x,
  array: (x) => [1, x],
  object: (x) => ({ w: x }),
  map: (x) => new Map([['w', x]]),
  set: (x) => new Set([x]),
  instance: (x) => new Layer(x),
}

describe('matchers that cannot await', () => {
  const COMPARISONS = {
    toEqual: (a, b, not) => not(expect(a)).toEqual(b),
    toStrictEqual: (a, b, not) => not(expect(a)).toStrictEqual(b),
    toMatchObject: (a, b, not) => not(expect({ a, n: 1 })).toMatchObject({ a: b }),
    toContainEqual: (a, b, not) => not(expect([a])).toContainEqual(b),
    toHaveProperty: (a, b, not) => not(expect({ a })).toHaveProperty('a', b),
    toHaveBeenCalledWith: (a, b, not) => not(expect(calledWith(a))).toHaveBeenCalledWith(b),
    toHaveReturnedWith: (a, b, not) => not(expect(calledWith(a))).toHaveReturnedWith(b),
    toBeOneOf: (a, b, not) => not(expect(a)).toBeOneOf([b]),
    arrayContaining: (a, b, not) => not(expect([a])).toEqual(expect.arrayContaining([b])),
    'deep.equal': (a, b, not) => not(expect(a).to).deep.equal(b),
  }

  test.for(Object.entries(COMPARISONS))('%s refuses two buffers', ([, compare], { device }) => {
    const [a, b] = [device.full(4, 1), device.full(4, 2)]
    for (const wrap of [CONTAINERS.itself, CONTAINERS.object, CONTAINERS.instance]) {
      expect(() => compare(wrap(a), wrap(b), (it) => it)).toThrow(CURE)
      expect(() => compare(wrap(a), wrap(b), (it) => it.not)).toThrow(CURE)
      compare(wrap(a), wrap(a.slice()), (it) => it)
      compare(wrap(a), wrap(a.slice(1)), (it) => it.not)
      expect(() => compare(wrap(a), wrap(a), (it) => it.not)).toThrow(/to not|not to/)
    }
  })

  test.for(Object.entries({ ...CONTAINERS, 'private field': (x) => new Sealed({ list: [x] }) }))(
    'a buffer is found in: %s',
    ([, wrap], { device }) => {
      const [a, b] = [device.full(4, 1), device.full(4, 2)]
      expect(() => expect(wrap(a)).toEqual(wrap(b))).toThrow(CURE)
      expect(() => assert.deepEqual(wrap(a), wrap(b))).toThrow(CURE)
      expect(() => assert.notDeepEqual(wrap(a), wrap(b))).toThrow(CURE)
      expect(wrap(a)).toEqual(wrap(a))
      assert.deepEqual(wrap(a), wrap(a))
    },
  )

  test('node:assert takes different memory for unequal', ({ device }) => {
    const [a, b] = [device.full(4, 1), device.full(4, 2)]
    for (const compare of [nodeAssert.deepEqual, nodeAssert.deepStrictEqual]) {
      expect(() => compare({ w: a }, { w: b })).toThrow(CURE)
      compare({ w: a }, { w: a.slice() })
    }
  })

  test('what does not depend on contents is answered', async ({ device }) => {
    const [a, b] = [device.full(4, 1), device.full(4, 2)]
    expect(a).not.toBe(b)
    expect(() => expect(a).toBe(b)).toThrow('Object.is equality')
    expect([b, a]).toContainEqual(a)
    expect(calledWith(b, a)).toHaveBeenCalledWith(a)
    expect({ a, n: 1 }).not.toEqual({ a: b, n: 2 })
    expect(a).toMatchObject({ dtype: 'float32', length: 4 })
    expect(new Sealed(1)).toEqual(new Sealed(1))
    await expect(Promise.resolve(a)).resolves.toEqual(a)
    await expect(expect(Promise.resolve(a)).resolves.toEqual(b)).rejects.toThrow(CURE)
  })

  test('custom and asymmetric matchers refuse too', ({ device }) => {
    const [a, b] = [device.full(4, 1), device.full(4, 2)]
    expect.extend({
      toBeLike(left, right) {
        return { pass: this.equals(left, right, this.customTesters), message: () => '' }
      },
    })
    expect(() => expect(a).not.toBeLike(b)).toThrow(CURE)
    expect(() => expect({ a }).toEqual(expect.not.objectContaining({ a: b }))).toThrow(CURE)
    expect(() => expect({ a }).toEqual({ a: expect.not.toHaveValues(1) })).toThrow('asynchronous')
  })
})

describe('toBeSameOnAllRanks', () => {
  const PATHS = {
    itself: '',
    array: '[1]: ',
    object: 'w: ',
    map: 'get("w"): ',
    set: '[0]: ',
    instance: 'weights: ',
  }

  test.for(Object.entries(CONTAINERS))(
    'reads a buffer in: %s',
    async ([name, wrap], { device }) => {
      await expect(wrap(device.full(4, 7))).toBeSameOnAllRanks()
      if (worldSize === 1) return
      const differing = wrap(device.from([7, 7, rank === 1 ? 8 : 7, 7]))
      await expect(differing).not.toBeSameOnAllRanks()
      await expect(expect(differing).toBeSameOnAllRanks()).rejects.toThrow(
        ` ${PATHS[name]}4 × float32, from [2]: 8, 7`,
      )
    },
  )

  test('minds neither the order of keys, nor cycles, nor later changes', async ({ device }) => {
    const entries = [1, 2].map((n) => [`w${n}`, device.full(2, n)])
    const value = Object.fromEntries(rank % 2 ? entries.toReversed() : entries)
    Object.assign(value, { self: value, host: new Int32Array(1), when: new Date(0) })
    const comparing = expect(value).toBeSameOnAllRanks()
    value.host[0] = rank
    value.w1.write([rank, rank])
    await comparing
  })

  test.runIf(worldSize > 1)(
    'sees what differs beside a buffer, or in a getter',
    async ({ device }) => {
      await expect(expect({ w: device.zeros(2), rank }).toBeSameOnAllRanks()).rejects.toThrow(
        '{ w: 2 × float32, rank: 1 }',
      )
      class Shard {
        name = 'shard'
        get index() {
          return rank
        }
      }
      await expect(new Shard()).not.toBeSameOnAllRanks()
    },
  )
})

describe('what would not survive the trip between ranks', () => {
  const secrets = new WeakMap()
  class Keyed {
    name = 'keyed'
    constructor() {
      secrets.set(this, rank)
    }
    get secret() {
      return secrets.get(this)
    }
  }

  test.for([
    ['(Sealed) would lose its private field #state', () => new Sealed(rank)],
    ['(Keyed) would lose its inherited property secret', () => new Keyed()],
    ['(WeakMap) would lose its state', () => new WeakMap()],
    ['(URL) would lose', () => new URL(`file:///${rank}`)],
    ['(Object) would lose its property Symbol(id)', () => ({ [Symbol('id')]: rank })],
    ['(Object) would lose its property id', () => Object.defineProperty({}, 'id', { value: rank })],
    ['(Error) would lose its property code', () => Object.assign(new Error(), { code: rank })],
    ['(Map) would lose its property id', () => Object.assign(new Map(), { id: rank })],
    ['(Int8Array) would lose its added', () => Object.assign(new Int8Array(1), { shape: [rank] })],
    ['(Group) would lose', (world) => world],
  ])('is refused: %s', async ([message, make], { world }) => {
    const value = { list: [make(world)] }
    await expect(expect(value).toBeSameOnAllRanks()).rejects.toThrow(`list[0] ${message}`)
    await expect(world.allGatherObject(value)).rejects.toThrow(`list[0] ${message}`)
  })

  test('allGatherObject refuses a buffer, and keeps plain data', async ({ world, device }) => {
    for (const wrap of Object.values(CONTAINERS))
      await expect(world.allGatherObject(wrap(device.zeros(1)))).rejects.toThrow(
        'is a DeviceBuffer. Use allGather(), or send await buffer.read().',
      )
    const data = [new Set([/a/g]), Buffer.from('a'), new RangeError('a'), new Float32Array([NaN])]
    const gathered = await world.allGatherObject([new Layer([1]), data])
    expect(gathered).toStrictEqual(Array(worldSize).fill([{ weights: [1] }, data]))
  })
})
