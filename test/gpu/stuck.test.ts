import { describe, expect, test } from 'vitest'
import { run } from '../support/plugin.ts'
import { bareProject, canRun } from '../support/python.ts'

describe.runIf(canRun('PyTorch', 'torch', 'pytest'))('rank 0 waits in ncclCommInitRank', () => {
  test.for(['join_through_pytorch', 'join_through_ctypes'])(
    'after %s, and its peers, which raised first, give the one error',
    async (join) => {
      const name = `test_peers_raise[${join}]`
      const args = [`test_joining_on_gpu.py::${name}`]
      const flags = ['--nccl-gpus=4', '--nccl-timeout=120']
      const { tests } = await run(bareProject('pytest-stuck'), args, {}, { flags })
      expect(tests[name].errors).toMatchObject([
        { name: 'ValueError', message: expect.stringContaining('no such device') },
      ])
      expect(tests[name].errors[0].message).not.toContain('120000ms')
    },
  )
})
