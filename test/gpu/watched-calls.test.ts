// What only real NCCL does. FIXED_NCCL names NCCL 2.32.3 or later.
import { describe, expect, test } from 'vitest'
import { readReport } from '../../src/engine/report/read.ts'
import { buildOnNccl } from '../support/native.ts'
import { bareProject, canRun, PYTHON_ENV, pytestProject, python } from '../support/python.ts'

const { FIXED_NCCL } = process.env

async function launch(ranks, command, env = {}) {
  const project = bareProject('watched')
  const args = ['launch', `--nproc-per-node=${ranks}`, '--timeout=90', ...command]
  const run = await project.cli(args, { ...PYTHON_ENV, ...env })
  return { ...run, report: readReport(project.path('.vitest-nccl')) }
}

function expectCheckedPass({ report, status }) {
  expect(report.tests[0].errors).toEqual([])
  expect(report.lostChecks).toBeUndefined()
  expect(status).toBe(0)
}

describe.concurrent.runIf(canRun('PyTorch', 'torch', 'pytest'))('PyTorch', () => {
  test('may give the members of a group different names for it', async () => {
    const run = await launch(4, [python, 'program.py', 'mesh_after_group'])
    expectCheckedPass(run)
    const members = run.report.tests[0].groups.map(({ ranks }) => ranks.join())
    expect(members.sort()).toEqual(['0,1', '0,1,2,3', '0,2', '0,2', '1,3', '2,3'])
  })

  test('may turn an all-to-all into sends and receives on some ranks alone', async () => {
    expectCheckedPass(await launch(3, [python, 'program.py', 'splits_spelled_out']))
  })

  test('may abort a call that has no match', async () => {
    const run = await launch(2, [python, 'program.py', 'aborted_call'])
    expectCheckedPass(run)
    expect(run.stderr).toContain('passed, but only because a call raised or a group was aborted')
  })

  test("may have a receive on the GPU from one case until the module's teardown", async () => {
    const run = await pytestProject('watched').run(['test_posted_on_gpu'])
    expect(Object.values(run.states)).toEqual(Array(4).fill('passed'))
    expect(run.status).toBe(0)
  })
})

describe.concurrent('a native program', () => {
  const libraries = [{}, ...(FIXED_NCCL ? [{ VITEST_NCCL_LIBRARY: FIXED_NCCL }] : [])]

  test.for(libraries)('may shrink one communicator twice, with %j', async (env) => {
    expectCheckedPass(await launch(3, [buildOnNccl('shrinking-program.cc'), 'shrink'], env))
  })

  test.for(libraries)('may abort a call that has no match, with %j', async (env) => {
    const run = await launch(3, [buildOnNccl('shrinking-program.cc'), 'abort'], env)
    expectCheckedPass(run)
    expect(run.stderr).toContain('passed, but only because a call raised or a group was aborted')
  })
})
