// PyTorch scripts under `vitest-nccl launch`.
import { describe, expect, test } from 'vitest'
import { readReport } from '../../src/engine/report/read.ts'
import { backend } from '../support/project.ts'
import { bareProject, canRun, PYTHON_ENV, python } from '../support/python.ts'

/** After a timeout, PyTorch's watchdog would otherwise wait a minute before it aborts. */
const SHORT_DUMP = { TORCH_NCCL_WAIT_TIMEOUT_DUMP_MILSEC: '100' }

async function launch(fault, { ranks = 2, flags = [], env = {} } = {}) {
  const project = bareProject('scripts')
  const args = [`--nproc-per-node=${ranks}`, ...flags, python, 'faulty.py', fault]
  const run = await project.cli(['launch', ...args], { ...PYTHON_ENV, ...SHORT_DUMP, ...env })
  const [entry] = readReport(project.path('.vitest-nccl')).tests
  return { ...run, cause: entry.cause, message: entry.errors[0]?.message, entry }
}

describe.runIf(canRun('PyTorch', 'torch', 'pytest'))('a script', () => {
  test('that is right passes, and says that its ranks worked together', async () => {
    const { status, entry } = await launch('none')
    expect([status, entry.programs]).toMatchObject([0, [{ ranks: 2, notes: [] }]])
  })

  test('whose dtypes differ fails, with both sites, unless checkCalls is off', async () => {
    expect(await launch('dtype')).toMatchObject({
      status: 1,
      cause: { kind: 'mismatch' },
      message: expect.stringMatching(
        /rank 0 {2}all_reduce\(4 × float32.*faulty.py:32\n {2}rank 1 {2}all_reduce\(4 × int32.*faulty.py:32/,
      ),
    })
    expect(await launch('dtype', { env: { VITEST_NCCL_CHECK_CALLS: 'false' } })).toMatchObject({
      status: 0,
    })
  })

  test.for([
    ['finally', /^\[rank 1\] ValueError: the batch is empty\n.*faulty.py:21/s],
    ['own-timeout', /^\[rank 1\] .*stack of rank 1, innermost first:\n {2}faulty.py:45 /s],
    ['atexit', /^\[rank 1\] .*ValueError: the batch is empty\n.*faulty.py", line 21/s],
    ['made-again', /^\[rank 1\] [^\n]*ValueError: the batch is empty\n/],
    // On NCCL the ranks first meet in a call.
    [
      'early-exit',
      new RegExp(
        `^\\[rank 1\\] rank 1 finished without making the call.*\n +rank 0 +${backend === 'nccl' ? 'all_reduce' : 'init_process_group'}`,
      ),
    ],
  ])('with the fault %s is blamed on rank 1, with no time limit', async ([fault, message]) => {
    expect(await launch(fault)).toMatchObject({
      status: 1,
      cause: { ranks: [1] },
      message: expect.stringMatching(message),
    })
  })

  test('whose peer sleeps is blamed on that peer when the time is up', async () => {
    const timeout = `--timeout=${backend === 'nccl' ? 20 : 15}`
    expect(await launch('wait', { flags: [timeout] })).toMatchObject({
      cause: { kind: 'timeout', ranks: [1] },
      message: expect.stringMatching(/timed out in \d+ms, with rank 1 at faulty.py:45\n/),
    })
  })

  test('is not cleared by the words "Broken pipe"', async () => {
    expect(await launch('broken-pipe', { ranks: 3 })).toMatchObject({
      cause: { ranks: [1] },
      message: expect.stringMatching(/^\[rank 1\] [^\n]*BrokenPipeError/),
    })
  })

  test('under a nested torchrun is blamed by its own rank', async () => {
    const project = bareProject('scripts')
    const torchrun = [python, '-m', 'torch.distributed.run', '--standalone', '--nproc-per-node=2']
    const run = await project.cli(['launch', ...torchrun, 'faulty.py', 'made-again'], PYTHON_ENV)
    expect(run.stderr).toMatch(/^\[rank 1\] ValueError: the batch is empty$/m)
    expect(readReport(project.path('.vitest-nccl')).tests).toMatchObject([
      { cause: { ranks: [1] }, programs: [{ ranks: 2 }] },
    ])
  })
})
