import fc from 'fast-check'
import { expect, test } from 'vitest'
import { describeAbsence } from '../../../../src/engine/cluster/agent-names.ts'
import { slurmCluster } from '../../../../src/engine/cluster/slurm.ts'
import { rankEnvironments } from '../../../../src/engine/placement/environment.ts'
import { choosePlacement } from '../../../../src/engine/placement/placement.ts'
import { gpuOfRank } from '../../../../src/engine/placement/slots.ts'
import { planLaunch } from '../../../../src/engine/world/launch-plan.ts'
import { range } from '../../../../src/shared/ranks.ts'

const NO_PORTS = { master: undefined, ras: [] }

function placementOn(machines, wanted, settings = {}) {
  const surveys = machines.map(([machine, count, isOneCard], index) => ({
    host: { name: `node ${index}`, isRemote: true },
    gpus: range(count).map((gpu) => ({
      uuid: `${machine}-${gpu}`,
      ...(isOneCard && { cardUuid: `${machine}` }),
    })),
    absence: 'no driver',
  }))
  return choosePlacement(
    { backend: 'nccl', sharing: 'network', ...settings },
    wanted,
    surveys.map(({ host }) => host),
    surveys,
  )
}

test("ranks spread evenly over nodes, in order, and each gets a GPU of its own node's", () => {
  fc.assert(
    fc.property(
      fc.array(fc.integer({ min: 1, max: 16 }), { minLength: 1, maxLength: 8 }),
      fc.integer({ min: 1, max: 64 }),
      (counts, size) => {
        const { slots, machines } = placementOn(
          counts.map((count, node) => [node, count]),
          size,
        )
        const loads = machines.map(({ ranks }) => ranks.length)
        expect(machines.flatMap(({ ranks }) => ranks)).toEqual(range(size))
        expect(Math.max(...loads) - Math.min(...loads)).toBeLessThanOrEqual(1)
        for (const [rank, { node, localSize }] of slots.entries()) {
          const { candidates, ordinal, sharing } = gpuOfRank(machines, rank)
          expect(candidates[ordinal].uuid).toMatch(new RegExp(`^${node}-`))
          expect(sharing).toBe(localSize > counts[node] ? 'network' : 'none')
        }
      },
    ),
    { seed: 7 },
  )
})

test('agents that see the same GPUs are one machine, which would otherwise wait for its own lease', () => {
  expect(
    placementOn(
      [
        ['a', 1],
        ['a', 1],
      ],
      2,
    ).machines,
  ).toMatchObject([{ ranks: [0, 1], assignment: { count: 1, sharing: 'network' } }])
  expect(
    placementOn(
      [
        ['a', 2],
        ['a', 2],
        ['b', 3],
      ],
      'gpus',
    )
      .slots.map(({ host }) => host.name.at(-1))
      .join(''),
  ).toBe('00222')
})

test("a node without GPUs is named, and 'auto' does not fall back for it alone", () => {
  expect(
    placementOn(
      [
        ['a', 1],
        ['b', 0],
      ],
      2,
      { backend: 'auto' },
    ).obstacle,
  ).toMatch(/^NCCL cannot run on node 1: no driver.*Other nodes have GPUs/s)
  expect(
    placementOn(
      [
        ['a', 0],
        ['b', 0],
      ],
      2,
      { backend: 'auto' },
    ).backend,
  ).toBe('host')
  expect(
    placementOn(
      [
        ['a', 2],
        ['b', 1],
      ],
      4,
      { sharing: 'never' },
    ).obstacle,
  ).toMatch(/^On node 1, 2 ranks need 2 GPUs/)
})

test('a missing node is named by its name, else by its number, else counted', () => {
  const arrived = [{ hostname: 'Alpha.example', index: 0 }]
  expect([
    describeAbsence({ count: 2, names: ['alpha', 'beta'] }, arrived),
    describeAbsence({ count: 3 }, arrived),
    describeAbsence({ count: 3 }, [{ hostname: 'a' }]),
  ]).toEqual([
    'node beta never arrived. Arrived: Alpha.example (node 0).',
    'node 1, node 2 never arrived. Arrived: Alpha.example (node 0).',
    '2 nodes never arrived. Arrived: a.',
  ])
})

test.for([
  [{}, ['Socket', '1']],
  [{ NCCL_NET: 'IB' }, ['IB', undefined]],
])('with %j all ranks agree on the network, though only one node shares', ([user, both]) => {
  const { slots, machines } = placementOn(
    [
      ['a', 1],
      ['b', 1],
    ],
    3,
  )
  const all = rankEnvironments([user, user, user], slots, machines, NO_PORTS)
  expect(all.map(({ env }) => [env.NCCL_NET, env.NCCL_IB_DISABLE])).toEqual([both, both, both])
})

test('all ranks agree on the network and on NVLS, whatever their nodes have', () => {
  const SHARED = [
    'NCCL_NET',
    'NCCL_IB_DISABLE',
    'NCCL_MNNVL_ENABLE',
    'NCCL_NVLS_ENABLE',
    'NCCL_MAX_CTAS',
  ]
  fc.assert(
    fc.property(
      fc.array(fc.tuple(fc.integer({ min: 1, max: 8 }), fc.boolean()), {
        minLength: 1,
        maxLength: 4,
      }),
      fc.integer({ min: 1, max: 40 }),
      fc.constantFrom('network', 'p2p'),
      (nodes, size, sharing) => {
        const { slots, machines } = placementOn(
          nodes.map((gpus, node) => [node, ...gpus]),
          size,
          { sharing },
        )
        const all = rankEnvironments(
          slots.map(() => ({})),
          slots,
          machines,
          NO_PORTS,
        )
        expect(new Set(all.map(({ env }) => SHARED.map((name) => env[name]).join())).size).toBe(1)
        if (all.some(({ env }) => env.NCCL_HOSTID)) expect(all[0].env.NCCL_NET).toBe('Socket')
        if (all.some(({ env }) => env.NCCL_MULTI_RANK_GPU_ENABLE))
          expect(all[0].env.NCCL_NVLS_ENABLE).toBe('0')
      },
    ),
    { seed: 3 },
  )
})

test('OMP_NUM_THREADS follows the ranks on the node, as under torchrun', async () => {
  const placement = placementOn(
    [
      ['a', 2],
      ['b', 2],
    ],
    3,
  )
  for (const { host } of placement.slots) host.ask = async (_, count) => range(count)
  const plan = { ...placement, size: 3, environments: [] }
  const grants = await planLaunch(plan, {}, { folder: '', gpus: [] }, { per: 'rank' })
  expect(grants.map(({ defaults }) => defaults.OMP_NUM_THREADS)).toEqual(['1', '1', undefined])
})

test("cluster: 'slurm' outside an allocation says what to do", async () => {
  await expect(slurmCluster({})).rejects.toThrow('Run this under salloc or sbatch')
})
