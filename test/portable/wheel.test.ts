// The wheel of scripts/pack-wheel, which WHEEL names.

import { execFileSync, spawnSync } from 'node:child_process'
import { cpSync, existsSync, readdirSync, readFileSync, statSync } from 'node:fs'
import { basename, join } from 'node:path'
import { beforeAll, describe, expect, test } from 'vitest'
import { repository } from '../support/native.ts'
import { bareProject } from '../support/python.ts'
import { makeGitUrl } from '../support/sources.ts'
import { onOldUserland, TOOLS } from './old-userland.ts'

const { WHEEL } = process.env
if (!WHEEL) throw new Error('Set WHEEL, as .ci/run does.')

/** It has pip, hatchling and pytest, and no Node. */
const PYTHON = join(TOOLS, 'packaging/bin/python')
const SUITE = `import os, pytest
def test_passes(): assert os.environ["WORLD_SIZE"] == "2"
@pytest.mark.chosen
def test_fails(): assert os.environ["RANK"] == "0" or "BUG" not in os.environ`

/** A project with a fresh environment, whose commands are all that its PATH has. */
function install(source, variables = {}) {
  const project = bareProject().write('tests/test_a.py', SUITE)
  project.write('pytest.ini', '[pytest]\ntestpaths = tests\nmarkers = chosen')
  execFileSync(PYTHON, [
    '-m',
    'venv',
    '--system-site-packages',
    '--without-pip',
    project.path('env'),
  ])
  const pip = ['-m', 'pip', 'install', '--no-index', '--no-build-isolation', source]
  const installed = spawnSync(project.path('env/bin/python'), pip, {
    encoding: 'utf8',
    env: {
      ...process.env,
      npm_config_prefer_offline: 'true',
      npm_config_audit: 'false',
      ...variables,
    },
  })
  const run = (line, env = {}) => {
    const [program, ...args] = line.split(' ')
    const own = {
      PATH: project.path('env/bin'),
      VITEST_NCCL_BACKEND: 'host',
      NO_COLOR: '1',
      ...env,
    }
    return spawnSync(program, args, { cwd: project.root, env: own, encoding: 'utf8' })
  }
  return { project, installed, run }
}

function expectToRunSuites(run) {
  const passing = run('python -m pytest --nccl-ranks 2')
  expect(passing.stdout, passing.stderr).toMatch(/= 2 passed in/)
  expect(passing.status).toBe(0)
  const failing = run('python -m pytest --nccl-ranks 2', { BUG: '1' })
  expect(failing.stdout).toContain('FAILED tests/test_a.py::test_fails - [rank 1]')
  expect(failing.status).toBe(1)
}

describe('the wheel', () => {
  let project
  let run
  let packages
  beforeAll(() => {
    ;({ project, run } = install(WHEEL))
    packages = project.path(`env/lib/${readdirSync(project.path('env/lib'))[0]}/site-packages`)
  })

  test('is under 60 MB, and for manylinux_2_28', () => {
    expect(statSync(WHEEL).size).toBeLessThan(60e6)
    expect(basename(WHEEL)).toMatch(/^pytest_nccl-.*-py3-none-manylinux_2_28_x86_64.whl$/)
  })

  test('installs one name, and neither Vitest nor Vite', () => {
    expect(readdirSync(packages).filter((name) => !name.endsWith('.dist-info'))).toEqual([
      'pytest_nccl',
    ])
    expect(readdirSync(join(packages, 'pytest_nccl/bundle/node_modules'))).toEqual(['tinypool'])
  })

  test('has the licences of Node and of each package in it', () => {
    const text = readFileSync(join(packages, 'pytest_nccl/bundle/LICENSES.txt'), 'utf8')
    const { dependencies } = JSON.parse(readFileSync(join(repository, 'package.json'), 'utf8'))
    const carried = Object.keys(dependencies).filter(
      (name) => !['cmake-js', 'semver'].includes(name),
    )
    expect(text.match(/(?<=^==== )\S+/gm)).toEqual(expect.arrayContaining(['Node.js', ...carried]))
    expect(text).not.toMatch(/^==== @?vite/m)
  })

  test('runs a passing and a failing suite with no Node on the PATH', () => {
    expect(run('node --version').error.code).toBe('ENOENT')
    expectToRunSuites(run)
  })

  test('runs them on glibc 2.28', () => {
    const old = (line, env = {}) => {
      const [, ...args] = line.split(' ')
      const start = `import os, sys; os.environ.update(${JSON.stringify(env)}); os.execv(sys.executable, [sys.executable, *sys.argv[1:]])`
      return onOldUserland('packaging', project, [
        project.path('env/bin/python'),
        '-c',
        start,
        ...args,
      ])
    }
    expect(old('python -c print(__import__("os").confstr("CS_GNU_LIBC_VERSION"))').stdout).toBe(
      'glibc 2.28\n',
    )
    expectToRunSuites(old)
  })

  test('changes nothing, and imports nothing more, unless it is asked for', () => {
    project.write(
      'other/test_b.py',
      'import sys\ndef test_b(): assert [name for name in sys.modules if "nccl" in name] == ["pytest_nccl"]',
    )
    const { status, stdout, stderr } = run('python -m pytest other -W error', {
      VITEST_NCCL_OUTPUT_DIR: 'unused',
    })
    expect(status, stdout).toBe(0)
    expect(stderr).toBe('')
    expect(existsSync(project.path('unused'))).toBe(false)
  })

  test("shadows none of the suite's modules", () => {
    const names = ['run_pytest', 'start_pytest', 'hold_store', 'engine', 'sitecustomize']
    for (const name of names) project.write(`own/${name}.py`, 'IS_OWN = True')
    project.write(
      'own/test_c.py',
      `def test_c(): assert all(__import__(name).IS_OWN for name in ${JSON.stringify(names)})`,
    )
    const { status, stdout } = run('python -m pytest --nccl-ranks 2 own/test_c.py', {
      PYTHONPATH: project.path('own'),
    })
    expect(status, stdout).toBe(0)
  })

  describe("on pytest's reports", () => {
    beforeAll(() => {
      project.write(
        'pytest.ini',
        '[pytest]\ntestpaths = tests\nmarkers = chosen\naddopts = -m "not chosen"',
      )
      for (const [name, env] of [
        ['good', {}],
        ['bad', { BUG: '1' }],
      ])
        run('python -m pytest --nccl-ranks 2 -m chosen --tb=line', {
          ...env,
          VITEST_NCCL_OUTPUT_DIR: name,
        })
    })

    test('repro keeps -m without --trust, and no other argument', () => {
      const { stdout } = run('vitest-nccl repro bad/report.json')
      expect(stdout).toMatch(/pytest's selectors +-m=chosen +none +taken from the report/)
      expect(stdout).toMatch(/pytest's arguments +--tb=line +none +not taken/)
      expect(stdout).toContain('Reproduced 1 of 1 failure.')
    })

    test('diff names the variable', () => {
      expect(run('vitest-nccl diff good/report.json bad/report.json').stdout).toMatch(
        /variable BUG/,
      )
    })

    test('bisect blames the variable', () => {
      const { status, stdout } = run('vitest-nccl bisect good/report.json bad/report.json')
      expect(stdout).toMatch(/BUG.*\n?.*alone|alone.*BUG|cause.*BUG/s)
      expect(status).toBe(0)
    })

    test('report draws the page', () => {
      expect(run('vitest-nccl report good bad --out merged').stdout).toContain(
        'Tests: 1 failed, 1 passed',
      )
      expect(project.read('merged/report.html')).toContain('test_fails')
    })
  })

  test("launch fails, and repro runs its report again, on the environment's Python", () => {
    project.write('train.py', 'import os, sys\nprint(sys.prefix)\nassert os.environ["RANK"] == "0"')
    const command = project.path('env/bin/vitest-nccl')
    const { status, stdout, stderr } = run(`${command} launch --nproc-per-node 2 train.py`, {
      PATH: '/nowhere',
    })
    expect(stdout).toContain(`[rank 1] ${project.path('env')}\n`)
    expect(stderr).toContain(` ${project.path('env/bin/python')} -m pytest_nccl launch `)
    expect(status).toBe(1)
    expect(run('vitest-nccl repro .vitest-nccl --trust').stdout).toContain(
      'Reproduced 1 of 1 failure.',
    )
  })

  test("doctor makes an all-reduce, and names the environment's Python", () => {
    const { status, stdout } = run('vitest-nccl doctor')
    expect(stdout).toMatch(/^ok +All-reduce on 2 ranks: right sums/m)
    expect(stdout).toContain(`(${project.path('env/bin/python')}), with pytest`)
    expect(status).toBe(0)
  })
})

describe('pip install from a git URL', () => {
  let url
  beforeAll(() => {
    url = makeGitUrl(bareProject().root)
  })

  test('builds a wheel that needs no Node', { timeout: 400_000 }, () => {
    const { installed, run } = install(url)
    expect(installed.status, installed.stderr).toBe(0)
    expectToRunSuites(run)
  })

  test("refuses conda's Node, which needs conda's libraries", () => {
    const { installed } = install(url, { PYTEST_NCCL_NODE: join(TOOLS, 'node20/bin/node') })
    expect(installed.stderr).toMatch(
      /cannot carry .*, because it needs .*libnode.*\n.*Unpack Node's official build for linux-x64/,
    )
  })
})

describe('the Node for a wheel', () => {
  const stage = (variables) =>
    spawnSync(process.execPath, [join(repository, 'scripts/wheel/stage.mjs'), bareProject().root], {
      env: { ...process.env, ...variables },
      encoding: 'utf8',
    }).stderr

  test("must be of the wheel's architecture", () => {
    expect(stage({ PYTEST_NCCL_PORTABLE: 'arm64' })).toMatch(
      /because it is for .*X86-64, and the wheel for aarch64/,
    )
  })

  test("must be self-contained, which Debian's for Arm is not", () => {
    const node = join(TOOLS, 'node-arm64/usr/bin/node')
    expect(stage({ PYTEST_NCCL_PORTABLE: 'arm64', PYTEST_NCCL_NODE: node })).toMatch(
      /because it needs libnode/,
    )
  })

  test('must have its licence beside it', () => {
    const node = bareProject().path('bin/node')
    cpSync(process.execPath, node)
    expect(stage({ PYTEST_NCCL_NODE: node })).toContain("The wheel must carry Node's licence")
  })
})
