// A name that PyTorch, pytest or Python moves must never stop a check in silence.
import { execFileSync } from 'node:child_process'
import { cpSync } from 'node:fs'
import { join } from 'node:path'
import { beforeAll, describe, expect, test } from 'vitest'
import { readReport } from '../../src/engine/report/read.ts'
import { repository } from '../support/native.ts'
import { bareProject, canRun, PYTHON_ENV, pytestProject, python } from '../support/python.ts'

const hasPyTorch = canRun('PyTorch', 'torch', 'pytest')
const SOURCES = join(repository, 'python')
/** These are documented parts of Python, whatever their names suggest. */
const NOT_PRIVATE = ['_current_exceptions', '_current_frames', '_exit', '_getframe', '_signal']

describe.runIf(hasPyTorch)('the table of hooks', () => {
  let found
  beforeAll(() => {
    const project = bareProject()
    cpSync(join(repository, 'test/support/remove_each_name.py'), project.path('test_names.py'))
    cpSync(
      join(repository, 'test/projects/pytest-children/expecttest.py'),
      project.path('expecttest.py'),
    )
    project.write('pytest.ini', `[pytest]\npythonpath = ${SOURCES}`)
    const env = { ...process.env, ...PYTHON_ENV, PYTHONDONTWRITEBYTECODE: '1' }
    execFileSync(python, ['-m', 'pytest', 'test_names.py'], {
      cwd: project.root,
      env,
      encoding: 'utf8',
    })
    found = JSON.parse(project.read('found.json'))
  })

  test('loses nothing on this release', () => {
    expect(found.filter(({ need, report }) => need === null && report !== null)).toEqual([])
  })

  test('reports each name that is removed, and what is lost with it', () => {
    const removals = found.filter(({ need }) => need !== null)
    expect(removals.length).toBeGreaterThan(50)
    for (const { hook, need, report } of removals) {
      const name = need.split('|')[0].replace(':', '.').replace(/[<>]/g, '')
      expect.soft(report, need).toMatchObject({
        hook,
        reason: `this release has no ${name}`,
        loses: expect.stringMatching(/^[A-Z].* /),
      })
    }
  })

  test('has every private name that the source uses', () => {
    const script = join(repository, 'test/support/list_private_names.py')
    const { used, listed } = JSON.parse(execFileSync(python, ['-B', script, SOURCES]))
    const isOwn = (name) => name.startsWith('_vitest_nccl') || NOT_PRIVATE.includes(name)
    expect(used.length).toBeGreaterThan(30)
    expect(used.filter((name) => !listed.includes(name) && !isOwn(name))).toEqual([])
  })
})

describe.runIf(hasPyTorch)('a PyTorch that lacks a name', () => {
  /** It stands for a release that has moved them, so they are gone before the probe looks. */
  const MOVES = `import importlib.machinery as m
run = m.SourceFileLoader.exec_module
def run_and_move(self, module):
    run(self, module)
    if module.__name__ == "torch.distributed.distributed_c10d":
        module._World.pg_names = vars(module).pop("_pg_names")
m.SourceFileLoader.exec_module = run_and_move`
  const project = () =>
    pytestProject('pytest', { options: 'lanes: { gate: { strict: true } }' })
      .write('site-packages/sitecustomize.py', MOVES)
      .write(
        'test_a.py',
        'import torch\ndel torch.cuda._initialized\ndef test_a(total):\n    assert total(1) == 2',
      )

  test.skipIf(PYTHON_ENV.VITEST_NCCL_BACKEND === 'nccl')(
    'is named in the summary and the report, and fails a strict lane',
    async () => {
      const own = project()
      const env = { PYTHONPATH: own.path('site-packages') }
      const run = await own.run(['test_a.py'], env)
      expect(run.status).toBe(0)
      expect(run.stderr).toContain(', forked,')
      expect(run.stderr).toMatch(
        /Warning: PyTorch's groups were not recorded.* no torch.distributed.distributed_c10d._pg_names/,
      )
      expect(run.stderr).toMatch(/Warning: The GPU was not checked.* no torch.cuda._initialized/)
      expect(readReport(own.path('.vitest-nccl')).lostChecks).toMatchObject(
        Array(2).fill({ code: 'hookLost' }),
      )

      const strict = await own.run(['test_a.py'], { ...env, VITEST_NCCL_LANE: 'gate' })
      expect(strict.states).toEqual({ test_a: 'passed' })
      expect(strict.stderr).toContain(
        'Lane gate is strict, and not all of its checks could be made',
      )
      expect(strict.status).toBe(1)
    },
  )

  test('is named by doctor', async () => {
    const own = project()
    const { stdout } = await own.cli(['doctor', '--backend=host'], {
      PYTHONPATH: own.path('site-packages'),
    })
    expect(stdout).toMatch(/^warning +Lost check: PyTorch's groups were not recorded.*_pg_names/m)
  })
})
