import { describe } from 'vitest'
import { test as base, dtypes, expect, subgroup, worldSize } from 'vitest-pool-nccl/fixtures'
import { factorOf, inputs, OPS, range, reduced, requireDtype, toleranceOf } from './reference.ts'

const LENGTHS = [0, 37]
const UNTOUCHED = 7

// All but rank 0 where there are several, so that group ranks differ from world ranks.
const test = base.extend({ tail: subgroup(worldSize > 1 ? range(worldSize).slice(1) : [0]) })

function* combinations(axes) {
  const [[name, values], ...rest] = Object.entries(axes)
  for (const value of values) {
    if (rest.length === 0) yield { [name]: value }
    else
      for (const others of combinations(Object.fromEntries(rest)))
        yield { [name]: value, ...others }
  }
}

const opOption = (op, rank) => (op === 'preMulSum' ? { preMulSum: factorOf(rank) } : op)
const everyones = (setting, length) =>
  range(setting.size).flatMap((rank) => inputs(setting, rank, length))
const shareOf = (values, rank, length) => values.slice(rank * length, (rank + 1) * length)

/** For each collective: the axes that it varies over, and one case, which returns `[buffer, expected]` pairs. */
const CASES = {
  allReduce: {
    axes: ['op', 'inPlace'],
    async run({ group, make, blank, setting, length, inPlace }) {
      const own = inputs(setting, group.rank, length)
      const [x, out] = [make(own), inPlace ? undefined : blank(length)]
      expect(await group.allReduce(x, { op: opOption(setting.op, group.rank), out })).toBe(out ?? x)
      return [[out ?? x, reduced(setting, length)], ...(out ? [[x, own]] : [])]
    },
  },
  reduce: {
    axes: ['op', 'root', 'inPlace'],
    async run({ group, make, blank, setting, length, inPlace, root }) {
      const own = inputs(setting, group.rank, length)
      const [x, out] = [make(own), inPlace ? undefined : blank(length)]
      const result = await group.reduce(x, { root, op: opOption(setting.op, group.rank), out })
      return [[result, group.rank === root ? reduced(setting, length) : inPlace ? own : UNTOUCHED]]
    },
  },
  reduceScatter: {
    axes: ['op', 'inPlace'],
    async run({ group, make, setting, length, inPlace }) {
      const x = make(inputs(setting, group.rank, length * group.size))
      const out = inPlace ? shareOf(x, group.rank, length) : undefined
      const result = await group.reduceScatter(x, { op: opOption(setting.op, group.rank), out })
      return [[result, shareOf(reduced(setting, length * group.size), group.rank, length)]]
    },
  },
  broadcast: {
    axes: ['root'],
    async run({ group, make, setting, length, root }) {
      return [
        [
          await group.broadcast(make(inputs(setting, group.rank, length)), { root }),
          inputs(setting, root, length),
        ],
      ]
    },
  },
  allGather: {
    axes: ['inPlace'],
    async run({ group, blank, setting, length, inPlace }) {
      const out = inPlace ? blank(length * group.size) : undefined
      const x = out ? shareOf(out, group.rank, length) : blank(length)
      x.write(inputs(setting, group.rank, length))
      return [[await group.allGather(x, { out }), everyones(setting, length)]]
    },
  },
  'uneven allGather': {
    axes: ['inPlace'],
    async run({ group, blank, setting, length, inPlace }) {
      const counts = range(group.size).map((rank) => (group.size === 1 ? length : rank * length))
      const all = counts.flatMap((count, rank) => inputs(setting, rank, count))
      const start = counts.slice(0, group.rank).reduce((sum, count) => sum + count, 0)
      const out = inPlace ? blank(all.length) : undefined
      const x = out ? out.slice(start, start + counts[group.rank]) : blank(counts[group.rank])
      x.write(inputs(setting, group.rank, x.length))
      return [[await group.allGather(x, { counts, out }), all]]
    },
  },
  allToAll: {
    axes: ['hasOut'],
    async run({ group, make, blank, setting, length, hasOut }) {
      const total = length * group.size
      const result = await group.allToAll(make(inputs(setting, group.rank, total)), {
        out: hasOut ? blank(total) : undefined,
      })
      return [
        [
          result,
          range(group.size).flatMap((peer) =>
            shareOf(inputs(setting, peer, total), group.rank, length),
          ),
        ],
      ]
    },
  },
  'uneven allToAll': {
    axes: ['hasOut', 'isInferred'],
    async run({ group, make, blank, setting, length, hasOut, isInferred }) {
      const message = (from, to) =>
        inputs(setting, from * group.size + to, ((from + 2 * to + 1) % 3) * length)
      const outgoing = range(group.size).map((to) => message(group.rank, to))
      const incoming = range(group.size).map((from) => message(from, group.rank))
      const result = await group.allToAll(make(outgoing.flat()), {
        sendCounts: outgoing.map((values) => values.length),
        recvCounts: isInferred ? undefined : incoming.map((values) => values.length),
        out: hasOut ? blank(incoming.flat().length) : undefined,
      })
      return [[result, incoming.flat()]]
    },
  },
  gather: {
    axes: ['root', 'inPlace'],
    async run({ group, blank, setting, length, inPlace, root }) {
      const out = inPlace ? blank(length * group.size) : undefined
      const x = out ? shareOf(out, group.rank, length) : blank(length)
      x.write(inputs(setting, group.rank, length))
      const result = await group.gather(x, { root, out })
      if (group.rank === root) return [[result, everyones(setting, length)]]
      expect(result).toBeUndefined()
      return [[x, inputs(setting, group.rank, length)]]
    },
  },
  scatter: {
    axes: ['root', 'inPlace'],
    async run({ group, make, blank, setting, length, inPlace, root }) {
      const all = inputs(setting, root, length * group.size)
      const from = group.rank === root ? make(all) : undefined
      const into = inPlace && from ? shareOf(from, root, length) : blank(length)
      return [[await group.scatter(into, { root, from }), shareOf(all, group.rank, length)]]
    },
  },
  'send and recv': {
    axes: ['root'],
    async run({ group, make, setting, length, root }) {
      const x = make(inputs(setting, group.rank, length))
      if (group.rank !== root) await group.recv(x, { from: root })
      else for (const to of range(group.size)) if (to !== root) await group.send(x, { to })
      return [[x, inputs(setting, root, length)]]
    },
  },
  batch: {
    axes: [],
    async run({ group, make, blank, setting, length }) {
      const previous = (group.rank + group.size - 1) % group.size
      const [x, received] = [make(inputs(setting, group.rank, length)), blank(length)]
      await group.batch((batch) => {
        batch.send(x, { to: (group.rank + 1) % group.size })
        batch.recv(received, { from: previous })
      })
      return [[received, inputs(setting, previous, length)]]
    },
  },
}

/** NCCL has no single-rank kernel that scales float8. The last test holds it to that. */
const isRefusedByNccl = ({ backend, size }, { dtype, op }) =>
  backend.type === 'nccl' &&
  size === 1 &&
  dtype.startsWith('float8') &&
  ['avg', 'preMulSum'].includes(op)

async function checkAll({ axes, run }, group, device, dtype) {
  const values = { op: OPS, root: range(group.size) }
  const varied = Object.fromEntries(axes.map((axis) => [axis, values[axis] ?? [true, false]]))
  for (const combination of combinations({ length: LENGTHS, ...varied })) {
    const setting = { dtype, size: group.size, op: combination.op }
    if (isRefusedByNccl(group, setting)) continue
    const make = (elements) => device.from(elements, dtype)
    const blank = (length) => device.full(length, UNTOUCHED, dtype)
    for (const [buffer, expected] of await run({ ...combination, group, setting, make, blank })) {
      await expect(buffer, JSON.stringify(combination)).toHaveValues(expected, toleranceOf(setting))
    }
  }
}

describe.for(Object.keys(CASES))('%s', (name) => {
  test.for(dtypes)('of %s on the world', async (dtype, { world, device, requires }) => {
    await requireDtype(dtype, world, requires)
    await checkAll(CASES[name], world, device, dtype)
  })

  test.for(dtypes)('of %s on a subgroup', async (dtype, { world, tail, device, requires }) => {
    await requireDtype(dtype, world, requires)
    if (tail.isMember) await checkAll(CASES[name], tail, device, dtype)
    else expect(tail.rank).toBe(-1)
  })
})

test.for([
  ['float8e4m3', 'avg'],
  ['float8e5m2', 'preMulSum'],
])(
  'a single-rank %s %s is right on the host backend, and refused by NCCL',
  async ([dtype, op], { solo, device, requires }) => {
    await requireDtype(dtype, solo, requires)
    const call = solo.allReduce(device.full(3, 2, dtype), { op: opOption(op, 1) })
    if (isRefusedByNccl(solo, { dtype, op }))
      await expect(call).rejects.toMatchObject({
        name: 'NcclError',
        call: 'ncclAllReduce',
        result: 4,
      })
    else await expect(await call).toHaveValues(op === 'avg' ? 2 : 4)
  },
)
