import { expect, test } from 'vitest'
import { mayLoadCode } from '../../../../src/shared/parsers/code-variables.ts'

test.for([
  ['LD_PRELOAD=libx', true],
  ['NODE_OPTIONS=1', true],
  ['PYTHONSTARTUP=x', true],
  ['PATH=bin', true],
  ['NCCL_NET_PLUGIN=mine', true],
  ['NCCL_DEBUG_FILE=log', true],
  ['CUDA_INJECTION64_PATH=x', true],
  ['VITEST_NCCL_WRAP=sh', true],
  ['ANYTHING=/tmp/x', true],
  ['ANYTHING=a b', true],
  ['ANYTHING=libx.so.2', true],
  ['A B=1', true],
  ['NCCL_NET_PLUGIN=none', false],
  ['NCCL_P2P_DISABLE=1', false],
  ['NCCL_PROTO=^LL128', false],
  ['NCCL_IB_HCA==mlx5_0:1,mlx5_1:1', false],
  ['TORCH_DISTRIBUTED_DEBUG=DETAIL', false],
])('%s may load code: %s', ([assignment, expected]) => {
  expect(mayLoadCode(...assignment.split(/=(.*)/s))).toBe(expected)
})
