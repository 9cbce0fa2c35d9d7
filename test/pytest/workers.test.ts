// Several cases at once. Cases that must overlap wait for each other in files.

import { once } from 'node:events'
import { createServer } from 'node:net'
import getPort from 'get-port'
import { describe, expect, test } from 'vitest'
import { readJunitFile } from '../../src/shared/parsers/junit.ts'
import { listedGpus } from '../support/native.ts'
import { run, start, suite } from '../support/plugin.ts'
import { descendantsOf, isAlive } from '../support/processes.ts'
import { backend } from '../support/project.ts'
import { bareProject, canRun, has, pytestProject } from '../support/python.ts'

const MEET = `import glob, socket
def meet(name, count=2):
    open(f"{name}.{os.environ['PYTEST_XDIST_WORKER']}.met", "w").close()
    while len(glob.glob(f"{name}.*.met")) < count: time.sleep(0.01)
`
const XDIST = ['-p', 'xdist.plugin']
const ONE_RANK = { flags: ['--nccl-ranks=1', '--nccl-timeout=60'] }
/** It has as many cases as must meet, so each worker gets one. */
const together = (body, count = 2) =>
  `${MEET}@pytest.mark.parametrize("n", range(${count}))\ndef test_a(n, request):\n    meet("start", ${count})\n${body.replace(/^/gm, '    ')}`
const workersOf = ({ report }, pattern) =>
  new Set(report.tests.filter(({ nodeId }) => pattern.test(nodeId)).map(({ worker }) => worker))

describe.runIf(canRun('PyTorch', 'torch', 'pytest'))('a suite with a fixed port and faults', () => {
  test('has the same verdicts with 1 and 4 workers', { timeout: 240_000 }, async () => {
    const project = bareProject('pytest-workers')
    const env = { FIXED_PORT: `${await getPort()}`, VITEST_NCCL_GRACE: '500' }
    const verdicts = ({ tests }) =>
      Object.fromEntries(
        Object.entries(tests).map(([name, { state, cause }]) => [name, { state, cause }]),
      )
    const one = await run(project, ['--junitxml=1.xml'], env)
    const four = await run(project, ['--junitxml=4.xml', '--nccl-workers=4'], env)
    expect(one.stdout).toMatch(/= 4 failed, 6 passed, 1 skipped in/)
    expect(four.stdout).toMatch(/= 4 failed, 6 passed, 1 skipped in/)
    expect(verdicts(four)).toEqual(verdicts(one))
    expect(workersOf(four, /./).size).toBeGreaterThan(1)
    const ids = (name) =>
      readJunitFile(project.path(name)).map((each) => `${each.name} ${each.state}`)
    expect(ids('4.xml').sort()).toEqual(ids('1.xml').sort())
  })
})

describe.runIf(canRun('pytest', 'pytest'))('workers', () => {
  test('start with an empty --basetemp', async () => {
    const project = suite({
      'temp/stale': '',
      'test_a.py':
        together(`shared = request.getfixturevalue("tmp_path_factory").getbasetemp().parent
assert not (shared / "stale").exists()`),
    })
    const { status, stdout } = await run(project, ['--nccl-workers=2', '--basetemp=temp'])
    expect(status, stdout).toBe(0)
  })

  test('leave --stepwise its order, so that it skips no case that has not passed', async () => {
    const project = suite({
      '.test_durations': '{ "test_a.py::test_c": 9 }',
      'test_a.py': 'def test_a(): assert 0\ndef test_b(): assert 0\ndef test_c(): assert 0',
    })
    const { states, stderr } = await run(project, ['--nccl-workers=2', '--sw'])
    expect(states).toEqual({ test_a: 'fail', test_b: 'skip', test_c: 'skip' })
    expect(stderr).toContain(
      'Only 1 worker ran, because --stepwise needs the cases to run in order.',
    )
  })

  test("have xdist's names, and temporary folders in one parent", async () => {
    const body = `worker = request.getfixturevalue("worker_id")
assert (worker, "2") == (os.environ["PYTEST_XDIST_WORKER"], os.environ["PYTEST_XDIST_WORKER_COUNT"])
shared = request.getfixturevalue("tmp_path_factory").getbasetemp().parent
(shared / f"{worker} {RANK} {request.getfixturevalue('testrun_uid')}").touch()
meet(f"wrote{RANK}")
assert len(list(shared.glob(f"gw[01] {RANK} {os.environ['PYTEST_XDIST_TESTRUNUID']}"))) == 2`
    const { status, stdout, stderr } = await run(suite({ 'test_a.py': together(body) }), [
      '--nccl-workers=2',
    ])
    expect(status, stdout).toBe(0)
    const sharing = backend === 'nccl' ? '(, and shared GPUs)?' : ''
    expect(stderr).toMatch(new RegExp(`\\[nccl] 2 workers ran cases at once${sharing}\n`))
  })

  test.for([
    ['127.0.0.1', 'localhost'],
    ['0.0.0.0', '127.0.0.1'],
    // Debian gives its host name this address.
    ['0.0.0.0', '127.0.1.1'],
    ['::', '127.0.0.1'],
    ['::', '::1'],
    ['::1', '::1'],
  ])(
    'listen on one port of %s, and each reaches its own at %s',
    async ([bound, reached], { skip }) => {
      const trial = createServer().listen(0, '::1')
      const hasV6 = await once(trial, 'listening').then(
        () => Boolean(trial.close()),
        () => false,
      )
      skip(bound.includes(':') && !hasV6, 'this machine has no IPv6')
      const port = await getPort()
      const body = `server = socket.create_server(("${bound}", ${port}), family=socket.AF_INET6 if ":" in "${bound}" else socket.AF_INET, dualstack_ipv6="${bound}" == "::")
assert server.getsockname()[:2] == ("${bound}", ${port})
meet("listening")
with pytest.raises(OSError): socket.create_server(("${bound}", ${port}), family=server.family, dualstack_ipv6="${bound}" == "::")
client = socket.create_connection(("${reached}", ${port}))
assert client.getpeername()[:2] in [("127.0.0.1", ${port}), ("::1", ${port})]
client.send(bytes([n]))
assert server.accept()[0].recv(1) == bytes([n])
meet("done")`
      const { status, stdout } = await run(
        suite({ 'test_a.py': together(body) }),
        ['--nccl-workers=2'],
        {},
        ONE_RANK,
      )
      expect(status, stdout).toBe(0)
    },
  )

  test('are refused at an address on which their server does not listen', async () => {
    const port = await getPort()
    const body = `server = socket.create_server(("127.0.0.1", ${port}))
for other in ("::1", "127.0.1.1"):
    with pytest.raises(OSError): socket.create_connection((other, ${port}))`
    const project = suite({ 'test_a.py': together(body) })
    const { status, stdout } = await run(project, ['--nccl-workers=2'], {}, ONE_RANK)
    expect(status, stdout).toBe(0)
  })

  test("never reach each other's port, and do reach a service from before the run", async () => {
    const service = createServer((socket) => socket.end('s')).listen(0, '127.0.0.1')
    await once(service, 'listening')
    const [own, outside] = [await getPort(), service.address().port]
    const body = `server = n == 0 and socket.create_server(("", ${own}))
meet("listening")
if n == 1:
    with pytest.raises(ConnectionRefusedError): socket.create_connection(("localhost", ${own}))
with pytest.raises(OSError): socket.create_server(("", ${outside}))
assert socket.create_connection(("localhost", ${outside})).recv(1) == b"s"
meet("done")`
    const { status, stdout } = await run(
      suite({ 'test_a.py': together(body) }),
      ['--nccl-workers=2'],
      {},
      ONE_RANK,
    )
    service.close()
    expect(status, stdout).toBe(0)
  })

  test('are never given the same free port, though each has closed it', async () => {
    const body = `for _ in range(300):
    with socket.create_server(("localhost", 0)) as server: open(f"port.{server.getsockname()[1]}", "x").close()`
    const { status, stdout } = await run(
      suite({ 'test_a.py': together(body) }),
      ['--nccl-workers=2'],
      {},
      ONE_RANK,
    )
    expect(status, stdout).toBe(0)
  })

  test('run a case again alone if it ran out of memory or time, and no other', async () => {
    const project = suite({
      'test_a.py': `def is_first(name):
    with open(name, "a+") as file: file.write("."); return file.tell() == 1
def test_memory():
    if is_first("memory"): raise RuntimeError("CUDA out of memory. Tried to allocate 2.00 GiB")
@pytest.mark.timeout(1)
def test_time():
    if is_first("time"): time.sleep(600)
def test_always(): is_first("always"); raise MemoryError
def test_flaky(): assert not is_first("flaky"), "out of memory"`,
    })
    const { states, stdout, stderr, tests } = await run(project, ['--nccl-workers=2'], {}, ONE_RANK)
    expect(states).toEqual({
      test_memory: 'pass',
      test_time: 'pass',
      test_always: 'fail',
      test_flaky: 'fail',
    })
    expect(project.read('always')).toBe('..')
    expect(stdout).toMatch(/= 2 failed, 2 passed in/)
    expect(stderr).toContain(
      'test_a.py > test_memory ran out of memory beside other cases, and passed alone',
    )
    expect(stderr).toContain(
      'test_a.py > test_time ran out of time beside other cases, and passed alone',
    )
    expect(tests.test_always.ranAgainAlone).toBe('memory')
  })

  test('take the longest cases first, by the last report or by pytest-split', async () => {
    const project = suite({
      'test_a.py': `@pytest.mark.parametrize("n", range(3))
def test_a(n):
    open(f"order.{os.environ.get('PYTEST_XDIST_WORKER')}", "a").write(str(n))
    if n == 1 and "SLOW" in os.environ: time.sleep(1.2)`,
      '.test_durations': '{"test_a.py::test_a[2]": 9}',
    })
    await run(project, ['--nccl-workers=2'], { SLOW: '1' }, ONE_RANK)
    expect(project.read('order.gw0')).toMatch(/^2/)
    await run(project.write('order.gw0', ''), ['--nccl-workers=2'], {}, ONE_RANK)
    expect(project.read('order.gw0')).toMatch(/^1/)
  })

  test("hold a module's failed teardown against the last case that it served", async () => {
    const { stdout } = await run(
      suite({
        'test_a.py':
          '@pytest.fixture(scope="module")\ndef wide():\n  yield\n  raise OSError("late")\ndef test_a(wide): pass',
        'test_b.py': 'def test_b(): pass',
      }),
      ['--nccl-workers=2'],
    )
    expect(stdout).toMatch(/ERROR test_a.py::test_a - .*OSError: late\n=+ 2 passed, 1 error/)
  })

  test('begin no case after -x has stopped the run', async () => {
    const project = suite({
      'test_a.py': '@pytest.mark.parametrize("n", range(9))\ndef test_a(n): assert 0',
    })
    const { status, report } = await run(project, ['--nccl-workers=2', '-x'], {}, ONE_RANK)
    expect(report.notRun.length).toBeGreaterThanOrEqual(7)
    expect(report.tests).toHaveLength(9)
    expect(status).toBe(1)
  })

  test.for(['SIGKILL', 'SIGINT'])('leave no process after %s', async (signal) => {
    const project = suite({ 'test_a.py': together('print("met"); time.sleep(600)', 3) })
    const { child, printed, done } = start(project, ['-s', '--nccl-workers=3'])
    await printed(/met/)
    const family = descendantsOf(child.pid)
    child.kill(signal)
    await done
    expect(family.length).toBeGreaterThan(12)
    await expect.poll(() => family.filter(isAlive), { timeout: 20_000 }).toEqual([])
  })

  test("run a file's cases at once under Vitest, which gets each with its own output", async () => {
    const source = `import os, time, pytest\n${together('print("case", n)\nassert n == 0')}`
    const project = pytestProject(undefined, { pytest: 'workers: 2' }).write('test_a.py', source)
    const { states, stdout } = await project.run()
    expect(states).toEqual({ 'test_a[0]': 'passed', 'test_a[1]': 'failed' })
    expect(stdout).toMatch(/test_a\[1\]\n(\[rank \d\] case 1\n)+/)
  })

  test.runIf(has('xdist')).for([
    ['loadfile', /^test_a/],
    ['loadscope', /TestA/],
    ['loadgroup', /grouped/],
  ])("keep together what xdist's --dist %s does", async ([dist, pattern]) => {
    const cases = (name) =>
      `${MEET}def test_meets(): meet("start")
@pytest.mark.parametrize("n", range(4))
class Test${name}:
    def test_plain(self, n): time.sleep(0.02)
    @pytest.mark.xdist_group("one")
    def test_grouped(self, n): time.sleep(0.02)`
    const project = suite({ 'test_a.py': cases('A'), 'test_b.py': cases('B') })
    const result = await run(project, [...XDIST, '-n', '2', `--dist=${dist}`], {}, ONE_RANK)
    expect(result.stdout).toMatch(/= 18 passed in/)
    expect(result.stderr).not.toContain('Warning')
    expect(workersOf(result, /./).size).toBe(2)
    expect(workersOf(result, pattern).size).toBe(1)
  })
})

describe.runIf(backend === 'host' && canRun('pytest', 'pytest'))('workers on eight cards', () => {
  async function place(count, flags, env = {}) {
    const project = suite({
      'test_a.py': together(
        'open("gpus", "a").write(os.environ["CUDA_VISIBLE_DEVICES"] + " ")',
        count,
      ),
    })
    const variables = { ...listedGpus(8), VITEST_NCCL_BACKEND: 'nccl', ...env }
    const { stderr } = await run(project, [], variables, { flags })
    return { gpus: project.read('gpus').trim().split(' ').sort(), stderr }
  }

  test('each lease their own, if there are enough', async () => {
    const { gpus, stderr } = await place(4, ['--nccl-gpus=2', '--nccl-workers=4'])
    expect(gpus).toEqual(['0,1', '2,3', '4,5', '6,7'])
    expect(stderr).toContain('4 workers ran cases at once\n')
  })

  test('share evenly, and say so, if there are too few', async () => {
    const { gpus, stderr } = await place(4, ['--nccl-gpus=4', '--nccl-workers=4'])
    expect(gpus).toEqual(['0,1,2,3', '0,1,2,3', '4,5,6,7', '4,5,6,7'])
    expect(stderr).toContain('4 workers ran cases at once, and shared GPUs\n')
  })

  test('begin no more than two long cases on the GPUs that they share', async () => {
    const seconds = [2, 3, 4, 50, 60, 70]
    const project = suite({
      'test_a.py': `${MEET}@pytest.mark.parametrize("n", ${JSON.stringify(seconds)})
def test_a(n):
    open(f"order.{os.environ['PYTEST_XDIST_WORKER']}", "a").write(f"{n} ")
    meet("start", 3)`,
      '.test_durations': JSON.stringify(
        Object.fromEntries(seconds.map((n) => [`test_a.py::test_a[${n}]`, n])),
      ),
    })
    const env = { ...listedGpus(8), VITEST_NCCL_BACKEND: 'nccl' }
    await run(project, [], env, { flags: ['--nccl-gpus=8', '--nccl-workers=3'] })
    const firsts = [0, 1, 2].map((worker) => parseInt(project.read(`order.gw${worker}`), 10))
    expect(firsts).toEqual([70, 60, 2])
  })

  test("are fewer under sharing: 'never'", async () => {
    const { gpus, stderr } = await place(2, ['--nccl-gpus=4', '--nccl-workers=4'], {
      VITEST_NCCL_SHARING: 'never',
    })
    expect(gpus).toEqual(['0,1,2,3', '4,5,6,7'])
    expect(stderr).toContain("Only 2 workers ran, because sharing is 'never'")
  })

  test('leave another run its GPUs, and finish without them', async () => {
    const holder = suite({
      'test_a.py':
        'def test_a():\n  print("holds")\n  while not os.path.exists("go"): time.sleep(0.01)',
    })
    const env = {
      ...listedGpus(8),
      VITEST_NCCL_BACKEND: 'nccl',
      VITEST_NCCL_LEASE_DIR: holder.path('leases'),
    }
    const held = start(holder, ['-s'], env, { flags: ['--nccl-gpus=4'] })
    await held.printed(/holds/)
    const project = suite({
      'test_a.py':
        '@pytest.mark.parametrize("n", range(3))\ndef test_a(n): assert os.environ["CUDA_VISIBLE_DEVICES"] == "4,5,6,7"',
    })
    const { status, stdout } = await run(project, [], env, {
      flags: ['--nccl-gpus=4', '--nccl-workers=2'],
    })
    holder.write('go', '')
    await held.done
    expect(status, stdout).toBe(0)
  })
})
