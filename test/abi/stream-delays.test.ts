// Looks for races between CUDA streams, over a stand-in that has the runtime's declarations.
import { execFileSync } from 'node:child_process'
import { join } from 'node:path'
import { describe, expect, test } from 'vitest'
import { buildLibrary, buildProgram, repository } from '../support/native.ts'
import { ENV, run, suite } from '../support/plugin.ts'
import { bareProject } from '../support/python.ts'
import { includeFolder, TOOLKITS } from './headers.ts'

const headers = `-I${includeFolder(TOOLKITS[13])}`
const runtime = buildLibrary('../abi/stream-runtime.cc', 'libcudart.so.13', [headers])

test('every function that the library stands before is in CUDA 13', () => {
  const exported = (file) =>
    execFileSync('nm', ['-D', '--defined-only', file], { encoding: 'utf8' }).match(/\b_*cuda\w+/g)
  const ours = exported(join(repository, `build/linux-${process.arch}/stream-delays.so`))
  const theirs = exported(join(TOOLKITS[13], 'lib/libcudart.so.13'))
  expect(ours.filter((name) => !theirs.includes(name))).toEqual([])
  expect(ours).toContain('__cudaLaunchKernel_ptsz')
})

describe('a program in C++', () => {
  const program = buildProgram('../abi/stream-work.cc', 'stream-work', [headers, runtime])
  const launch = (...args) => bareProject().cli(['launch', '--gpus=1', ...args], ENV)

  test.for(['kernel', 'config', 'copy', 'set'])('has its race found: %s', async (way) => {
    const { status, stderr } = await launch('--races=2', program, way)
    expect(stderr).toContain('fails with stream 1 of rank 0 slow by 4ms before work from C++.')
    expect(status).toBe(1)
  })

  test('is not delayed while it captures a graph', async () => {
    const slow = { ...ENV, VITEST_NCCL_RACES: 'stream 1 of rank 0 slow by 4ms' }
    const replay = (way) => bareProject().cli(['launch', '--gpus=1', program, way], slow)
    expect((await replay('capture')).status).toBe(0)
    expect((await replay('set')).status).toBe(1)
  })

  test('has nothing before its calls unless races is on', async () => {
    expect((await launch('printenv', 'LD_PRELOAD')).stdout).not.toContain('stream-delays')
    expect((await launch('--races=1', 'printenv', 'LD_PRELOAD')).stdout).toContain('stream-delays')
  })
})

describe('pytest', () => {
  const library = buildLibrary('../abi/stream-work.cc', 'libwork.so', [headers, runtime])
  const CASES = `import ctypes
work = ctypes.CDLL(${JSON.stringify(library)})
work.newStream.restype = ctypes.c_void_p
def write_and_read(waits):
    idle, side = (ctypes.c_void_p(work.newStream()) for _ in range(2))
    other, place = ctypes.create_string_buffer(1), ctypes.create_string_buffer(1)
    work.writeOne(other, idle, b"set")
    work.writeOne(place, side, b"kernel")
    work.waitFor(idle)
    if waits: work.waitFor(side)
    assert work.readBack(place) == 1
def test_waits(): write_and_read(True)
def test_forgets(): write_and_read(RANK == 0)`

  test('names the rank, the stream and the line, replays them, and passes the twin', async () => {
    const project = suite({ 'test_a.py': CASES })
    const line =
      project
        .read('test_a.py')
        .split('\n')
        .findIndex((each) => /kernel/.test(each)) + 1
    const failedUnder = `stream 2 of rank 1 slow by 4ms before test_a.py:${line}`
    const { tests, stdout } = await run(project, ['--nccl-races=8'])
    expect(tests.test_forgets.race).toEqual({ schedules: 4, isRace: true, failedUnder })
    expect(stdout).toContain(
      `This is a race. The test passes with no delay, and fails with ${failedUnder}.`,
    )
    expect(tests.test_waits).toMatchObject({ state: 'pass', race: { schedules: 8 } })

    const replay = async (schedule) =>
      (await run(project, [], { VITEST_NCCL_RACES: schedule })).states
    expect(await replay(failedUnder)).toEqual({ test_waits: 'pass', test_forgets: 'fail' })
    expect((await replay(`${failedUnder}0`)).test_forgets).toBe('pass')
  })

  test.for(['spawn', 'fork'])("slows the streams of a case's child: %s", async (method) => {
    const project = suite({
      'test_a.py': `${CASES}
import multiprocessing
def test_child():
    child = multiprocessing.get_context("${method}").Process(target=write_and_read, args=(False,))
    child.start()
    child.join()
    assert child.exitcode == 0`,
    })
    const under = async (env) =>
      (await run(project, ['-k', 'child'], env, { flags: ['--nccl-gpus=2'] })).states.test_child
    expect(await under({})).toBe('pass')
    expect(await under({ VITEST_NCCL_RACES: 'streams 1,2 of ranks 0,1 slow by 4ms' })).toBe('fail')
  })

  test('sends each library its own runtime, which need not be a global one', async () => {
    const older = buildLibrary('../abi/stream-runtime.cc', 'libcudart.so.12', [headers])
    const other = buildLibrary('../abi/stream-work.cc', 'libother.so', [headers, older])
    const project = suite({
      'test_a.py': `import ctypes
@pytest.mark.parametrize("work", map(ctypes.CDLL, ${JSON.stringify([other, library])}), ids="ab")
def test_writes(work):
    work.writeOne(place := ctypes.create_string_buffer(1), None, b"nvcc")
    assert work.readBack(place) == 1`,
    })
    const slow = { VITEST_NCCL_RACES: 'the default stream of ranks 0,1 slow by 4ms' }
    expect(Object.values((await run(project, [], slow)).states)).toEqual(['pass', 'pass'])
  })

  test('stops delaying at the limit', async () => {
    const busy = `${CASES}
def test_busy():
    idle, began = ctypes.c_void_p(work.newStream()), time.monotonic()
    for _ in range(2000): work.waitFor(idle), work.readBack(b"")
    assert time.monotonic() - began > 1`
    const slow = { VITEST_NCCL_RACES: 'the default stream of ranks 0,1 slow by 500ms' }
    const args = ['-k', 'busy', '--nccl-timeout=60']
    expect((await run(suite({ 'test_a.py': busy }), args, slow)).states).toEqual({
      test_busy: 'pass',
    })
  })
})
