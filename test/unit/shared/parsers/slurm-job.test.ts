import { expect, test } from 'vitest'
import { parseJobGpus } from '../../../../src/shared/parsers/slurm-job.ts'

test.for([
  ['gpu:4(IDX:0-3)', 4],
  ['gpu:a100:3(IDX:0-1,5),gpu:h100:1(IDX:7),nic:2(IDX:0-1)', 4],
  ['', 0],
])('counts the GPUs in GRES=%s', ([gres, gpus]) => {
  const details = `JobId=1\n   NumNodes=2\n     Nodes=gpu[1-2] CPU_IDs=0-3 Mem=0 GRES=${gres}\n   MinCPUsNode=1`
  expect(parseJobGpus(details)).toEqual([{ nodes: 'gpu[1-2]', gpus }])
})
