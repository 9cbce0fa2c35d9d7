import { expect, test } from 'vitest'
import { judgeBuild } from '../../../src/frontends/cli/doctor/build-compatibility.ts'
import { findUnmet } from '../../../src/rank/requirements.ts'

const rankOn = (rank, computeCapability) => ({
  rank,
  host: 'box',
  device: { uuid: 'GPU-0', computeCapability },
  library: { version: '2.28.9' },
  env: { NCCL_HOSTID: `${rank}` },
})
const survey = {
  world: { size: 2, backend: 'nccl', ranks: [rankOn(0, '9.0'), rankOn(1, '8.6')] },
  capabilities: [
    { gin: 'unknown', mnnvl: false },
    { gin: 'unknown', mnnvl: false },
  ],
}

test.for([
  [
    {
      backend: 'nccl',
      minRanks: 2,
      nccl: '>=2.28 <2.29',
      computeCapability: '>=8.0',
      capabilities: { mnnvl: false },
    },
    '',
  ],
  [{ backend: 'host' }, 'requires the host backend, but found nccl'],
  [{ minNodes: 2 }, 'requires at least 2 nodes, but found 1'],
  [{ distinctGpus: true }, 'requires a GPU for each rank, but found 1 GPU for 2 ranks'],
  [{ nccl: '>=2.29' }, 'requires NCCL >=2.29, but found 2.28.9'],
  [{ computeCapability: '>=9.0' }, 'requires compute capability >=9.0, but found 8.6 on rank 1'],
  [{ capabilities: { gin: true } }, 'requires gin: true, but found gin: unknown'],
  [{ capabilities: { gin: false } }, 'requires gin: false, but found gin: unknown'],
])('%j', ([wanted, text]) => expect(findUnmet(wanted, survey).join()).toBe(text))

test.for([
  ['2.30.7', '2.30.7', 'ok', 'ok'],
  ['2.30.4', '2.30.7', 'ok', 'ok'],
  ['2.30.7', '2.32.3', 'ok', 'warning'],
  ['2.31.0', '2.32.3', 'ok', 'warning'],
  ['2.32.3', '2.30.7', 'problem', 'problem'],
  ['2.30.7', '2.30.4', 'problem', 'problem'],
  ['2.29.2', '2.29.7', 'warning', 'warning'],
  ['2.29.7', '2.30.7', 'warning', 'warning'],
  ['2.28.9', '2.30.7', 'problem', 'problem'],
  ['2.29.2', '2.28.9', 'problem', 'problem'],
  ['2.27.3', '2.32.3', 'ok', 'ok'],
])(
  'built with %s and run with %s: precompiled kernels are %s, run-time ones %s',
  ([built, runtime, precompiled, runTime]) => {
    expect(judgeBuild(built, runtime)).toMatchObject({
      precompiled: { state: precompiled },
      runTime: { state: runTime },
    })
  },
)
