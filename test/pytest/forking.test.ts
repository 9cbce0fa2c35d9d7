// A forked process must behave as a fresh one, or not be forked.
import { once } from 'node:events'
import { describe, expect, test } from 'vitest'
import { readReport } from '../../src/engine/report/read.ts'
import { isAlive } from '../support/processes.ts'
import { canRun, pytestProject } from '../support/python.ts'

const WITH_INSTALLED = "fork: true, preload: ['installed']"

function start(args, { options = WITH_INSTALLED, pytest, files = {}, env = {} } = {}) {
  const project = pytestProject('pytest-forks', { options, pytest })
  for (const [name, text] of Object.entries(files)) project.write(name, text)
  return { project, ...project.begin(args, { PYTHONPATH: project.path('site-packages'), ...env }) }
}

const reasonsIn = ({ stderr }) =>
  stderr.match(/(?<=not forked, which takes longer, because ).*(?=\. With fork)/g) ?? []
const beginnings = ({ tests }) =>
  tests.flatMap(({ output }) => output.match(/(fresh|forked) version.*/g) ?? [])

describe.runIf(canRun('PyTorch', 'torch', 'pytest', 'numpy'))('forking', () => {
  test('gives the same processes, verdicts and messages as starting afresh', async () => {
    const project = pytestProject('pytest-forks')
    const runWith = async (VITEST_NCCL_FORK) => {
      const run = await project.run(['test_both_ways'], { VITEST_NCCL_FORK })
      const { worlds } = readReport(project.path('.vitest-nccl'))
      expect([
        reasonsIn(run),
        [...new Set(worlds.map(({ pytest }) => `${pytest.isForked}`))],
      ]).toEqual([[], [VITEST_NCCL_FORK]])
      return {
        facts: run.tests[0].output
          .match(/(?<=facts ).*/g)
          .sort()
          .map((text) => JSON.parse(text.replace(/-cache-\w+/g, ''))),
        verdicts: run.tests.map(({ state, ranks, messages }) => [
          state,
          ranks,
          messages.map((text) => text.split('\nNative')[0]),
        ]),
      }
    }
    const [forked, fresh] = [await runWith('true'), await runWith('false')]
    expect(forked).toEqual(fresh)
    expect(forked.facts).toMatchObject(
      [0, 1].map((rank) => ({ rank: [`${rank}`, rank], wasTorchThere: false })),
    )
    expect(forked.verdicts.map(([state, , [message = '']]) => `${state} ${message}`)).toEqual([
      'passed ',
      ...Array(3).fill(expect.stringMatching(/^failed .*the weights differ/)),
      expect.stringMatching(/^failed .*the keys differ/),
      expect.stringMatching(/^failed \[rank 1\] .*SIGSEGV.*test_both_ways.py:\d+ in test_ends/s),
      expect.stringMatching(/^failed \[rank 1\] .*status 7/),
      'passed ',
    ])
  })

  test.for([
    {
      name: 'an import that starts a thread',
      env: { INSTALLED_DOES: 'thread' },
      reason: /^importing installed starts a thread$/,
    },
    {
      name: 'an import that keeps a file open',
      env: { INSTALLED_DOES: 'file' },
      reason: /leaves \/dev\/null open$/,
    },
    {
      name: 'an import that reads the rank',
      env: { INSTALLED_DOES: 'rank' },
      reason: /^RANK may be read/,
    },
    {
      name: 'an import that copies the variables',
      env: { INSTALLED_DOES: 'copy' },
      reason: /^installed reads every variable/,
    },
    {
      name: 'a variable with a prefix that an import looks for',
      files: { 'conftest.py': 'import os\nos.environ["INSTALLED_OPTION_A"] = "1"' },
      reason: /^INSTALLED_OPTION_A may be read/,
    },
    {
      name: 'a variable that is set below os.environ',
      files: { 'conftest.py': 'import os\nos.putenv("OMP_NUM_THREADS", "2")' },
      reason: /^OMP_NUM_THREADS may be read/,
    },
    ...[
      ['seed-random', /seeds Python's generator$/],
      ['seed-torch', /seeds PyTorch's generator$/],
      ['seed-numpy', /seeds NumPy's generator$/],
      ['generator', /makes a NumPy generator with no seed$/],
    ].map(([name, reason]) => ({ name, env: { INSTALLED_DOES: name }, reason })),
    {
      name: 'a function that the suite replaces first',
      files: { 'conftest.py': 'import os\nos.cpu_count = lambda: 1' },
      reason: /^the suite replaces os.cpu_count before it imports PyTorch$/,
    },
    {
      name: 'a library that the suite loads first',
      files: { 'conftest.py': 'import ctypes\nctypes.CDLL("libm.so.6", ctypes.RTLD_GLOBAL)' },
      reason: /^the suite loads libm.so.6 before it imports PyTorch$/,
    },
    { name: 'wrap', env: { VITEST_NCCL_WRAP: 'env' }, reason: /^wrap/ },
    {
      name: "a module of the project's",
      files: { 'mine.py': '' },
      env: { VITEST_NCCL_PRELOAD: 'installed, mine' },
      reason: /mine\.py would be imported for them/,
    },
    {
      name: 'a suite that has its own copy of a module',
      files: { 'conftest.py': 'import sys\nsys.path.insert(0, "own")', 'own/sympy.py': '' },
      env: { VITEST_NCCL_PRELOAD: 'installed sympy' },
      reason: /^the suite has its own sympy$/,
    },
  ])('is given up for $name, and says so once', async ({ reason, ...setting }) => {
    const run = await start(['test_installed'], setting).done
    expect([run.status, reasonsIn(run), beginnings(run)]).toEqual([
      0,
      [expect.stringMatching(reason)],
      Array(2).fill(expect.stringMatching(/^fresh/)),
    ])
  })

  test('lets a conftest.py set a variable that PyTorch reads as it is imported', async () => {
    const files = { 'conftest.py': 'import os\nos.environ["OMP_NUM_THREADS"] = "2"' }
    const run = await start(['test_installed'], { files }).done
    expect([reasonsIn(run), beginnings(run)]).toEqual([
      [expect.stringMatching(/^OMP_NUM_THREADS/)],
      Array(2).fill('fresh version 1 threads 2'),
    ])
  })

  test("repeats an import's warning, which -W error makes a failure", async () => {
    const setting = { env: { INSTALLED_DOES: 'warn' }, pytest: "args: ['-Werror:it is old']" }
    const run = await start(['test_installed'], setting).done
    expect([reasonsIn(run), run.suite('test_installed.py').messages]).toEqual([
      [],
      [expect.stringContaining('it is old')],
    ])
  })

  test('shows at exit only the warnings that are turned on, and none of its own', async () => {
    const leak = 'import installed, torch\nHELD = open("/dev/zero")\ndef test_leaks():\n    pass'
    const unclosedWith = async (env) => {
      const setting = { files: { 'test_leak.py': leak }, env: { INSTALLED_DOES: 'catch', ...env } }
      const run = await start(['test_leak'], setting).done
      expect([run.status, reasonsIn(run)]).toEqual([0, []])
      return `${run.stdout}${run.stderr}`.match(/(?<=unclosed file .* name=)\S+/g)
    }
    expect(await unclosedWith({})).toBeNull()
    expect(await unclosedWith({ PYTHONWARNINGS: 'default::ResourceWarning' })).toEqual(
      Array(2).fill("'/dev/zero'"),
    )
  })

  test("seeds a package's own generator anew, unless the package gave it a seed", async () => {
    const draw = `import installed, torch
def test_draws():
    print("drew", installed.UNSEEDED.random(), installed.SEEDED.random())`
    const run = await start(['test_draw'], { files: { 'test_draw.py': draw } }).done
    const [first, second] = run.tests[0].output.match(/(?<=drew ).*/g).map((two) => two.split(' '))
    expect([reasonsIn(run), first[0] === second[0], first[1] === second[1]]).toEqual([
      [],
      false,
      true,
    ])
  })

  test('never runs an installed package as it was before an edit', async () => {
    const edit = `import installed, os, pathlib
def test_edits():
    path = pathlib.Path(installed.__file__)
    print("forked" if installed.IMPORTED_BY != os.getpid() else "fresh", "version", installed.VERSION)
    if os.environ["RANK"] == "0":
        path.write_text(path.read_text().replace(f"VERSION = {installed.VERSION}", f"VERSION = {installed.VERSION * 10}"))`
    const run = await start(['test_edit', '--no-file-parallelism'], {
      files: { 'test_edit_a.py': edit, 'test_edit_b.py': edit },
    }).done
    expect(beginnings(run).sort()).toEqual([
      'forked version 1',
      'forked version 1',
      'fresh version 10',
      'fresh version 10',
    ])
  })

  describe('never lets one case stand in for the imports of another', () => {
    const files = {
      'test_imports.py': `import sys, pytest, torch, torch.multiprocessing as mp
def optimize(rank):
    torch.optim.SGD([torch.ones(1, requires_grad=True)], lr=1)
    assert "torch._dynamo" in sys.modules
def use_unimported(rank):
    assert "torch._dynamo" in sys.modules, "it was never imported"
@pytest.mark.parametrize("work", [optimize, optimize, use_unimported])
def test_children(work):
    mp.spawn(work, nprocs=2)`,
    }

    test('and says what preloading would save', async () => {
      const run = await start(['test_imports'], { files, options: '', pytest: "per: 'node'" }).done
      expect(Object.values(run.states)).toEqual(['passed', 'passed', 'failed'])
      expect(run.tests[2].messages[0]).toContain('it was never imported')
      expect(reasonsIn(run)).toEqual([])
      expect(run.stderr).toMatch(
        /torch._dynamo 2 times over. .*VITEST_NCCL_PRELOAD=torch._dynamo, would save about \d/,
      )
    })

    test('unless the user preloads the module', async () => {
      const options = "preload: ['torch._dynamo']"
      const run = await start(['test_imports'], { files, options, pytest: "per: 'node'" }).done
      expect(Object.values(run.states)).toEqual(['passed', 'passed', 'passed'])
      expect(reasonsIn(run)).toEqual([])
      expect(run.stderr).not.toContain('would save')
    })
  })

  test('gives a spawned child the installed modules that a fresh one has, and no others', async () => {
    const project = pytestProject(undefined, { pytest: "per: 'node'" }).write(
      'test_a.py',
      `import sys, torch.multiprocessing as mp
def describe(rank):
    is_installed = lambda module: "-packages/" in (vars(module).get("__file__") or "")
    names = sorted(name for name, module in list(sys.modules.items()) if is_installed(module))
    print("modules", *names)
def test_a():
    mp.spawn(describe, nprocs=1)`,
    )
    const modulesWith = async (VITEST_NCCL_FORK) => {
      const run = await project.run([], { VITEST_NCCL_FORK })
      expect(reasonsIn(run)).toEqual([])
      return /modules (.*)/.exec(run.tests[0].output)[1].split(' ')
    }
    const forked = await modulesWith('true')
    expect(forked).toContain('torch.nn')
    expect(forked).toEqual(await modulesWith('false'))
  })

  test("serves multiprocessing's spawn, also if an import sets a variable natively", async () => {
    const setting = { pytest: "per: 'node'", env: { INSTALLED_DOES: 'putenv' } }
    const run = await start(['test_children'], setting).done
    expect(run.tests.map(({ state, messages }) => [state, messages])).toEqual(
      Array(5).fill(['passed', []]),
    )
    expect(reasonsIn(run)).toEqual([
      expect.stringMatching(/signals$/),
      expect.stringMatching(/^OMP_NUM_THREADS/),
      expect.stringMatching(/^INSTALLED_DOES/),
    ])
  })

  describe('leaves nothing behind', () => {
    const stuck = `import installed, os, subprocess, time
def test_stuck():
    child = subprocess.Popen(["sleep", "1000"], start_new_session=True)
    print("pids", installed.IMPORTED_BY, os.getpid(), os.getppid(), child.pid, "end")
    time.sleep(1000)
def test_next():
    pass`
    async function whenStuck() {
      const started = start(['test_stuck'], { files: { 'test_stuck.py': stuck } })
      const { stdout } = await started.printed(/(pids.*?end.*){2}/s)
      return {
        ...started,
        pids: stdout
          .match(/(?<=pids ).*(?= end)/g)
          .join(' ')
          .split(' ')
          .map(Number),
      }
    }

    test('when Vitest is killed', async () => {
      const { child, pids } = await whenStuck()
      child.kill('SIGKILL')
      await once(child, 'exit')
      await expect.poll(() => pids.filter(isAlive), { timeout: 60_000 }).toEqual([])
    })

    test('when the server is killed, which fails the running case and no other', async () => {
      const { done, pids } = await whenStuck()
      process.kill(pids[0], 'SIGKILL')
      expect((await done).states).toEqual({ test_stuck: 'failed', test_next: 'passed' })
      expect(pids.filter(isAlive)).toEqual([])
    })
  })
})
