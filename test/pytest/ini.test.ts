// Our options in pytest's ini file.

import { execFileSync } from 'node:child_process'
import { existsSync } from 'node:fs'
import { describe, expect, test } from 'vitest'
import { run, suite } from '../support/plugin.ts'
import { canRun, PYTHON_ENV, python } from '../support/python.ts'

const SIZE = 'def test_size(): print("size", os.environ.get("WORLD_SIZE")); assert False'
const NO_FLAGS = { flags: [] }

const runWith = (files, args = [], env = {}) =>
  run(suite({ 'test_a.py': SIZE, ...files }), args, env, NO_FLAGS)

describe.runIf(canRun('pytest', 'pytest'))("pytest's ini file", () => {
  test.for([
    ['pytest.ini', '[pytest]\nnccl_ranks = 3'],
    ['pytest.ini', '[pytest]\r\nnccl_ranks = "3" \r\n'],
    ['pytest.ini', '[pytest]\naddopts = --nccl-ranks 3'],
    ['pyproject.toml', '[tool.pytest.ini_options]\nnccl_ranks = 3\nnccl_isolate = true'],
  ])('%s asks for ranks with %j', async ([name, text]) => {
    const { stdout } = await runWith({ [name]: text }, ['--strict-config'])
    expect(stdout).toContain('\nsize 3\n')
  })

  test("takes numbers, booleans and lists from pytest 9's own table", async ({ skip }) => {
    const version = execFileSync(python, ['-c', 'import pytest; print(pytest.__version__)'])
    skip(Number.parseInt(`${version}`) < 9, 'it needs pytest 9')
    const text =
      '[tool.pytest]\nnccl_ranks = 3\nnccl_check_calls = false\nnccl_wrap = ["env", "A=b c"]'
    const { report } = await runWith({
      'pyproject.toml': text,
      'test_a.py': 'def test_a(): assert os.environ["A"] == "b c"',
    })
    expect(report.status).toBe('passed')
    expect(report.worlds).toMatchObject([{ size: 3, setup: { checkCalls: false } }])
  })

  test.for([
    ['a flag', ['--nccl-ranks=1'], {}, '\nsize 1\n'],
    ['the other flag', ['--nccl-gpus=1'], {}, '\nsize None\n'],
    ['a variable', [], { VITEST_NCCL_WORLD_SIZE: '1' }, '\nsize 1\n'],
    ['-o', ['-o', 'nccl_ranks=1'], {}, '\nsize 1\n'],
  ])('gives way to %s', async ([, args, env, size]) => {
    const { stdout } = await runWith({ 'pytest.ini': '[pytest]\nnccl_ranks = 3' }, args, env)
    expect(stdout).toContain(size)
  })

  test('leaves a pytest that torchrun has started as it is', async () => {
    const env = { TORCHELASTIC_RUN_ID: 'none', WORLD_SIZE: '8' }
    const { stdout, report } = await runWith({ 'pytest.ini': '[pytest]\nnccl_ranks = 3' }, [], env)
    expect(stdout).toContain('\nsize 8\n')
    expect(report).toBeUndefined()
  })

  test('counts its paths from its own folder, also for vitest-nccl pytest', async () => {
    const project = suite({
      'sub/test_a.py': SIZE,
      'sub/pytest.ini': '[pytest]\nnccl_ranks = 1\nnccl_output_dir = out\naddopts = --nccl-retry 1',
    })
    const { stdout } = await project.cli(['pytest', 'sub', '--strict-config'], PYTHON_ENV)
    expect(stdout).toMatch(/1 failed, 1 rerun/)
    expect(existsSync(project.path('sub/out/report.json'))).toBe(true)
  })

  test.for([
    ['nccl_rank = 2', 'pytest.ini has the unknown key nccl_rank. Did you mean nccl_ranks?'],
    ['nccl_ranks = 2\nnccl-timeout = 5', 'unknown key nccl-timeout. Did you mean nccl_timeout?'],
    ['nccl_ranks = two', "nccl_ranks in pytest.ini must be a whole number from 1 to 256 or 'gpus'"],
    ['nccl_ranks = 2\nnccl_gpus = 2', 'Give either nccl_ranks in pytest.ini, for code that'],
    ['nccl_gpus = 2\nnccl_mpi = yes', 'Give the number of ranks in its place'],
    [
      'nccl_ranks = 2\nnccl_sharing = p2',
      "nccl_sharing in pytest.ini cannot be 'p2'. Did you mean 'p2p'?",
    ],
    ['nccl_ranks = 2\nnccl_timeout = 5s', 'nccl_timeout in pytest.ini must be a number of seconds'],
  ])('refuses %j, with the cure', async ([text, message]) => {
    const { status, stderr } = await runWith({ 'pytest.ini': `[pytest]\n${text}` })
    expect(stderr).toContain(message)
    expect(status).toBe(4)
  })

  test('leaves a conftest.py its own keys', async () => {
    const { stdout } = await runWith({
      'pytest.ini': '[pytest]\nnccl_ranks = 1\nnccl_rank = 0',
      'conftest.py': 'def pytest_addoption(parser): parser.addini("nccl_rank", "")',
    })
    expect(stdout).toContain('\nsize 1\n')
  })

  test('refuses a flag of ours that would have no effect, unless addopts has it', async () => {
    const typed = await runWith({}, ['--nccl-mpi'])
    expect(typed.stderr).toContain('--nccl-mpi has no effect without --nccl-ranks or --nccl-gpus.')
    const stored = await runWith({ 'pytest.ini': '[pytest]\naddopts = --nccl-timeout 5' })
    expect(stored.stdout).toContain('\nsize None\n')
  })
})
