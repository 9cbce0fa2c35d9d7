import { join } from 'node:path'
import { beforeAll, describe, expect, test } from 'vitest'
import { readReport } from '../../src/engine/report/read.ts'
import { repository } from '../support/native.ts'
import { backend, Project } from '../support/project.ts'
import { canRun, python } from '../support/python.ts'

const BACKEND_CLASS = `torch.distributed.distributed_c10d.ProcessGroup${backend === 'nccl' ? 'NCCL' : 'Gloo'}`
const WRAPPER = 'torch._C._distributed_c10d._ProcessGroupWrapper'

describe.runIf(canRun('PyTorch', 'torch', 'pytest'))('PyTorch under launch', () => {
  let run
  let report
  const entry = (name) => report.tests.find((each) => each.name === name)
  beforeAll(async () => {
    const project = new Project('pytorch')
    run = await project.run([], {
      PYTHON: python,
      EXAMPLES: join(repository, 'examples', 'pytorch'),
      BACKEND_CLASS,
      HANG_AFTER: backend === 'nccl' ? '20000' : '9000',
      PYTEST_DISABLE_PLUGIN_AUTOLOAD: '1',
      ...(backend === 'host' && { CUDA_VISIBLE_DEVICES: '' }),
    })
    report = readReport(project.path('.vitest-nccl'))
  }, 280_000)

  test('a training script passes unchanged, and its release is recorded', () => {
    expect(run.test('trains')).toMatchObject({
      messages: [],
      meta: { torch: { version: expect.stringMatching(/^\d+\.\d+/) } },
    })
    expect(run.stderr).toMatch(/programs? loaded .*under PyTorch \d/)
    if (backend === 'nccl')
      expect(entry('trains').programs).toMatchObject([
        {
          libraries: [{ path: expect.stringContaining('libnccl') }],
          torch: { builtWithNccl: expect.stringMatching(/^2\./) },
        },
      ])
  })

  test('a wrapped backend is named in full, with what it wraps', () => {
    expect(run.test('has a wrapped subgroup').messages[0]).toContain(
      `but it is backed by '${WRAPPER}', which wraps '${BACKEND_CLASS}'`,
    )
    expect(entry('has a wrapped subgroup').groups).toMatchObject(
      [[0, 1], [0]].map((ranks) => ({ ranks, backend: { type: WRAPPER, wraps: [BACKEND_CLASS] } })),
    )
  })

  test("pytest's cases are reported one by one", () => {
    expect(entry('runs pytest')).toMatchObject({
      state: 'pass',
      cases: ['test_all_reduce[float32]', 'test_all_reduce[int64]', 'test_broadcast'].map(
        (name) => ({ name, state: 'pass', ranks: [{}, {}] }),
      ),
    })
  })

  test('the traceback of the rank that raised leads, and the groups are still reported', () => {
    expect(run.test('raises on one rank')).toMatchObject({
      ranks: ['blocked', 'fail'],
      messages: [
        expect.stringMatching(
          /^\[rank 1\] .* (exited with status 1:|SIGABRT, after) ValueError: the batch is empty\nLast output:\n {2}Traceback.*faulty.py", line 19/s,
        ),
      ],
    })
    expect(entry('raises on one rank').groups.map(({ ranks }) => ranks)).toEqual([[0, 1], [1]])
  })

  test('the rank that skips an all-reduce is named, with its Python line', () => {
    const { ranks, messages } = run.test('skips an all-reduce on one rank')
    expect([ranks, entry('skips an all-reduce on one rank').cause.kind]).toEqual([
      ['blocked', 'fail'],
      'timeout',
    ])
    expect(messages[0]).toMatch(
      /^\[rank 1\] .* timed out in \d+ms, with rank 1 at faulty.py:20\n {2}rank 0 {2}waiting for rank 1 in all_reduce\(3 × float32.*\nOn rank 0 it was stopped at faulty.py:2[12]/s,
    )
    if (backend !== 'nccl') return
    expect(messages[0]).toMatch(/RAS says:.*different AllReduce operation counts/s)
  })
})
