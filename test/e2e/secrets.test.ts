import { readdirSync, readFileSync, statSync } from 'node:fs'
import { describe, expect, test } from 'vitest'
import { readReport } from '../../src/engine/report/read.ts'
import { backend, Project } from '../support/project.ts'
import { bareProject, canRun, PYTHON_ENV } from '../support/python.ts'

const IN_ARGUMENT = `hf_${'Arg1'.repeat(8)}`
const IN_VARIABLE = 'correct-horse-battery'
const ENV = { VITEST_NCCL_BACKEND: backend, SERVICE_TOKEN: IN_VARIABLE }

/** The streams and the stored files in which either secret appears. */
function findLeaks(project, { stdout, stderr }, ...others) {
  const stored = readdirSync(project.path('.vitest-nccl'), { recursive: true })
  const files = [...stored.map((name) => `.vitest-nccl/${name}`), ...others]
    .filter((name) => statSync(project.path(name)).isFile())
    .map((name) => [name, readFileSync(project.path(name), 'utf8')])
  expect(files.map(([name]) => name)).toContain('.vitest-nccl/report.html')
  return [...Object.entries({ stdout, stderr }), ...files]
    .filter(([, text]) => text.includes(IN_ARGUMENT) || text.includes(IN_VARIABLE))
    .map(([name]) => name)
}

describe.concurrent('a secret is masked in all that is stored or printed', () => {
  test('by vitest-nccl launch, and repro says why it cannot run the program', async () => {
    const project = bareProject()
    const program = ['sh', '-c', 'echo "$SERVICE_TOKEN" "$1"; exit 1', '--hf-token', IN_ARGUMENT]
    const run = await project.cli(['launch', '--nproc-per-node=2', ...program], ENV)
    expect(run.stdout).toContain('[rank 1] *** ***')
    expect(run.stderr).toMatch(/Reproduce: .* --hf-token '\*\*\*'$/m)
    expect(findLeaks(project, run)).toEqual([])
    expect(await project.cli(['repro', '.vitest-nccl', '--trust'], ENV)).toMatchObject({
      status: 1,
      stderr: expect.stringContaining('The report masks a secret in'),
    })
  })

  test.runIf(canRun('pytest', 'pytest'))('by vitest-nccl pytest', async () => {
    const project = bareProject()
      .write('conftest.py', 'def pytest_addoption(parser):\n    parser.addoption("--api-key")')
      .write(
        'test_a.py',
        `import os, pytest
@pytest.mark.parametrize("token", [os.environ["SERVICE_TOKEN"]])
def test_a(request, token):
    print("token", token)
    raise ValueError(request.config.option.api_key)`,
      )
    const args = ['--nproc-per-node=2', `--api-key=${IN_ARGUMENT}`, '--junitxml=cases.xml']
    const run = await project.cli(['pytest', ...args], { ...PYTHON_ENV, ...ENV })
    expect(readReport(project.path('.vitest-nccl')).tests).toMatchObject([
      {
        name: 'test_a[***]',
        errors: [{ message: '[ranks 0-1] ***' }],
        ranks: Array(2).fill({ output: 'token ***\n' }),
      },
    ])
    expect(findLeaks(project, run, 'cases.xml')).toEqual([])
  })

  test("by Vitest's reporters, while a test still gets the real value", async () => {
    const project = new Project(undefined, {
      options: `{ env: { SERVICE_TOKEN: '${IN_VARIABLE}' } }`,
    }).write(
      'a.test.ts',
      `import { expect, test } from 'vitest-pool-nccl/fixtures'
      test('compares', () => expect(process.env.SERVICE_TOKEN).toBe('another'))
      test('launches', async ({ launch }) => {
        const HF_TOKEN = process.env.HANDED_ON
        const { stdout } = await launch(['sh', '-c', 'echo $HF_TOKEN'], { env: { HF_TOKEN } })
        expect(stdout.trim()).toBe(HF_TOKEN)
      })`,
    )
    const args = ['--reporter=junit', '--outputFile.junit=junit.xml']
    const run = await project.run(args, { HANDED_ON: IN_ARGUMENT })
    expect(run.states).toEqual({ compares: 'failed', launches: 'passed' })
    expect(run.test('compares').messages[0]).toContain("expected '***' to be 'another'")
    expect(findLeaks(project, run, 'junit.xml')).toEqual([])
  })
})
