// FIXED_NCCL names NCCL 2.32.3 or later, which PyTorch must not have brought itself.
import { realpathSync } from 'node:fs'
import { expect, test } from 'vitest'
import { readReport } from '../../src/parent/report/read.ts'
import { canRun, pytestProject } from '../support/python.ts'

const { FIXED_NCCL } = process.env

test.runIf(FIXED_NCCL && canRun('PyTorch', 'torch', 'pytest'))(
  'the named library is the one that a pytest file calls',
  async () => {
    const project = pytestProject('pytest').write(
      'test_a.py',
      'def test_sum(total):\n    assert total(1) == 2\n',
    )
    const run = await project.run(['test_a.py'], { VITEST_NCCL_LIBRARY: FIXED_NCCL })
    expect(run.states).toEqual({ test_sum: 'passed' })
    expect(readReport(project.path('.vitest-nccl')).worlds[0].pytest.libraries).toEqual([
      {
        path: expect.stringContaining(realpathSync(FIXED_NCCL)),
        version: expect.stringMatching(/^2\.3\d/),
      },
    ])
  },
)
