// Ranks that work together must differ as fresh processes do, or they hide bugs in the order of a set.
import { execFileSync } from 'node:child_process'
import { describe, expect, test } from 'vitest'
import { readReport } from '../../src/engine/report/read.ts'
import { bareProject, canRun, PYTHON_ENV, pytestProject, python } from '../support/python.ts'

const MODES = ['--nproc-per-node=2', '--gpus=2']

async function run(args, env = {}, project = bareProject('pytest-forks')) {
  const ended = await project.cli(args, { ...PYTHON_ENV, ...env })
  return { ...ended, project, report: readReport(project.path('.vitest-nccl')) }
}

const hashWith = (seed) =>
  execFileSync(python, ['-c', 'print(hash("a"))'], {
    env: { ...process.env, PYTHONHASHSEED: seed },
  })
    .toString()
    .trim()

describe.runIf(canRun('PyTorch', 'torch', 'pytest'))('a sum in the order of a set', () => {
  test.for(MODES.flatMap((mode) => ['true', 'false'].map((fork) => [mode, fork])))(
    'fails with %s and fork: %s',
    async ([mode, VITEST_NCCL_FORK]) => {
      // Two seeds give eight names the same order once in thousands of runs, and these two do not.
      const { report, stderr } = await run(['pytest', mode, '--nccl-seed=1', 'test_orders.py'], {
        VITEST_NCCL_FORK,
      })
      expect(stderr).not.toContain('not forked')
      expect(report.tests.map(({ state }) => state)).toEqual(['fail', 'fail'])
      for (const { errors, hashSeeds, reproduce } of report.tests) {
        expect(errors[0].message).toContain('order')
        expect(new Set(hashSeeds.filter(Number.isInteger)).size).toBe(2)
        expect(reproduce).toContain('VITEST_NCCL_SEED=1 ')
      }
    },
  )

  test.for(MODES)("passes with %s under the user's own PYTHONHASHSEED", async (mode) => {
    const { report } = await run(['pytest', mode, 'test_orders.py'], { PYTHONHASHSEED: '7' })
    expect(report.tests[0]).toMatchObject({ state: 'pass', hashSeeds: [7, 7] })
    // Its objects hash by address.
    expect(report.tests[1]).toMatchObject({
      state: 'fail',
      reproduce: expect.stringContaining('PYTHONHASHSEED=7'),
    })
  })

  test('can fail under PYTHONHASHSEED=random', async () => {
    const args = ['pytest', MODES[0], 'test_a.py']
    const project = bareProject().write(
      'test_a.py',
      `import torch.distributed as dist
def test_a(world):
    hashes = [0, 0]
    dist.all_gather_object(hashes, hash("a"))
    assert hashes[0] == hashes[1]`,
    )
    const { report } = await run(args, { PYTHONHASHSEED: 'random' }, project)
    expect(report.tests[0].cause.kind).toBe('assertion')
  })
})

describe.runIf(canRun('pytest', 'pytest'))('hash seeds', () => {
  const PRINT =
    'import os, sys; print("hash", hash("a"), "PYTHONHASHSEED" in os.environ); sys.exit(1)'
  const hashesIn = ({ stdout }) => stdout.match(/^\[rank \d\] hash .*/gm).sort()

  test('are in the report, differ from run to run, and come again in repro', async () => {
    const args = ['launch', MODES[0], python, '-c', PRINT]
    const first = await run(args)
    const { hashSeeds } = first.report.tests[0].programs[0]
    expect(hashesIn(first)).toEqual(
      hashSeeds.map((seed, rank) => `[rank ${rank}] hash ${hashWith(seed)} False`),
    )
    expect(hashSeeds[0]).not.toBe(hashSeeds[1])
    expect(hashesIn(await run(args))).not.toEqual(hashesIn(first))
    const again = await first.project.cli(['repro', '.vitest-nccl', '--trust'], PYTHON_ENV)
    expect(hashesIn(again)).toEqual(hashesIn(first))
  })

  test('differ among the Pythons that one script starts with the same variables', async () => {
    const wait =
      'import os, time\nopen(f"up-{os.getpid()}", "w")\nwhile len([n for n in os.listdir() if n.startswith("up-")]) < 3: time.sleep(0.01)\nprint("hash", hash("a"))'
    const script = 'export RANK=0; for each in 1 2 3; do "$0" -c "$1" & done; wait'
    const { stdout } = await run(['launch', '--gpus=2', 'sh', '-c', script, python, wait])
    expect(new Set(stdout.match(/hash -?\d+/g)).size).toBe(3)
  })

  test("of mpirun's ranks come again under --seed", async () => {
    const mpirun = ['mpirun', '--allow-run-as-root', '--oversubscribe', '-n', '2']
    const args = ['launch', '--seed=5', ...mpirun, python, '-c', 'print("hash", hash("a"))']
    const [first, second] = [hashesIn(await run(args)), hashesIn(await run(args))]
    expect(first).toEqual(second)
    expect(new Set(first.map((line) => line.split(' ').at(-1))).size).toBe(2)
  })

  test('leave the ranks in the same case when its parameters come from a set', async () => {
    const project = pytestProject(undefined).write(
      'test_a.py',
      `import os, pytest
@pytest.mark.parametrize("name", set("abcdefghijkl"))
def test_a(name):
    print("runs", name)
    if name == "f" and os.environ["RANK"] == "1":
        os._exit(1)`,
    )
    const { tests, suites } = await project.run()
    expect(suites[0].messages).toEqual([])
    expect(tests.filter(({ state }) => state === 'passed')).toHaveLength(11)
    for (const { name, output } of tests.filter(({ state }) => state === 'passed'))
      expect(output.match(/(?<=runs )\w/g)).toEqual([name.at(-2), name.at(-2)])
  })
})
