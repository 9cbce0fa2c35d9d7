// Waits outside calls, and what the first lines of a failure say.

import { existsSync } from 'node:fs'
import { beforeAll, describe, expect, onTestFinished, test } from 'vitest'
import { ENV, run, start, suite } from '../support/plugin.ts'
import { descendantsOf, programOf } from '../support/processes.ts'
import { backend } from '../support/project.ts'
import { bareProject, canRun, python } from '../support/python.ts'

const hasPyTorch = canRun('PyTorch', 'torch', 'pytest')
const LOCK = /rank 0 +waiting for the lock on cache.lock, which rank 1 \(pid \d+\) holds/
const LOCK_IN_DEADLOCK = new RegExp(`^DeadlockError: .*${LOCK.source}`, 's')

/** Runs the file once, for all the tests of the suite that calls this. */
function runOnce(file, flag) {
  const shared = {}
  beforeAll(async () => {
    const env = { VITEST_NCCL_GRACE: '500' }
    const { tests } = await run(bareProject('pytest-stuck'), [file], env, { flags: [flag] })
    Object.assign(shared, tests)
  }, 400_000)
  return shared
}

const firstLines = ({ errors: [{ name, message }] }) =>
  `${name}: ${message}`.split('\n').slice(0, 10).join('\n')

describe.runIf(hasPyTorch)("pytest's ranks", () => {
  const tests = runOnce('test_ranks.py', '--nccl-ranks=2')

  test.for([
    [
      'test_key_is_never_set',
      /^DeadlockError: .*rank 0 +waiting for the key 'turn 2' in the store\n +rank 1 +finished/s,
    ],
    [
      'test_key_of_a_sleeping_rank',
      /^TimeoutError: .*key 'turn 3'.*stack of rank 1.*test_ranks.py:46 in test_key_of/s,
    ],
    ['test_key_of_a_second_client', /^DeadlockError: .*waiting for the key 'turn 4'/s],
    ['test_lock_is_held_across_a_call', LOCK_IN_DEADLOCK],
    // On NCCL, rank 1 waits for the GPU in the user's line and seems to work, so the time runs out.
    ['test_lock_is_held_across_a_read', backend === 'nccl' ? LOCK : LOCK_IN_DEADLOCK],
    ['test_loader_blocks', /stack of rank 1, innermost first:\n +test_ranks.py:27 in __getitem__/],
    ['test_layer_is_unused', /^CallMismatchError: .*rank 0 is DDP's.* On rank 1 some of those/s],
  ])('%s has one error, whose first ten lines give the cause', ([name, cause]) => {
    expect(tests[name].errors).toHaveLength(1)
    expect(firstLines(tests[name])).toMatch(cause)
  })

  test.for(['test_key_comes_from_a_thread', 'test_key_has_its_own_timeout'])(
    '%s passes, though it waits for longer than grace',
    (name) => {
      expect(tests[name].state).toBe('pass')
    },
  )

  test('idle threads are one line of the message, and whole in the report', () => {
    const { errors, stacks } = tests.test_loader_blocks
    expect(errors[0].message).toMatch(/and \d idle threads?/)
    expect(errors[0].message).not.toContain('in _feed')
    expect(stacks).toContain('in _feed')
  })
})

describe.runIf(hasPyTorch)("a case's children", () => {
  const tests = runOnce('test_children.py', '--nccl-gpus=2')

  test.for([
    ['test_pool_worker_returns', /^DeadlockError: .*rank 1 +has finished its task/s],
    ['test_pool_worker_raises', /^ValueError: \[rank 1\] no such shard/],
    ['test_children_raise_before_joining', /^ValueError: .*no such device/],
    ['test_waits_for_a_dead_child', /the child process loader exited with status 3/],
  ])('%s has one error, whose first ten lines give the cause', ([name, cause]) => {
    expect(tests[name].errors).toHaveLength(1)
    expect(firstLines(tests[name])).toMatch(cause)
    expect(tests[name].errors[0].message).not.toContain('300000ms')
  })

  test("a pool's worker that raises is shown with its line", () => {
    expect(tests.test_pool_worker_raises.errors[0].stack).toMatch(/raise_on_one .*py:48/)
  })

  test('a parent that kills itself is not said to be out of memory, and its child leads', () => {
    const { errors } = tests.test_parent_kills_itself
    expect(errors[0]).toMatchObject({ name: 'KeyError' })
    expect(JSON.stringify(errors)).not.toContain('memory')
  })

  test('a pool whose second task comes late passes', () => {
    expect(tests.test_pool_gets_its_second_task_late.state).toBe('pass')
  })
})

describe.runIf(hasPyTorch)('a run', () => {
  test('may wait for longer than grace for a key that a service outside it sets', async () => {
    const project = suite({
      'service.py': `import torch.distributed as dist
store = dist.FileStore("store", -1)
store.wait(["request"])
time.sleep(3)
store.set("weights", "")`,
      'test_a.py': `import torch.distributed as dist
def test_a(world):
    if RANK == 0:
        store = dist.FileStore("store", -1)
        store.set("request", "")
        store.wait(["weights"])
    dist.barrier()`,
    })
    const service = project.start(['service.py'], {}, { program: python })
    onTestFinished(() => service.child.kill())
    const { states } = await run(project, [], { VITEST_NCCL_GRACE: '500' })
    expect(states).toEqual({ test_a: 'pass' })
  })

  test('a fork server that is killed is named, and the next case runs', async () => {
    const project = suite({
      'test_a.py': `import torch
def test_a():
    open(f"pid{RANK}", "w").write(str(os.getpid()))
    open(f"ready{RANK}", "w").close()
    time.sleep(600)
def test_b(): pass`,
    })
    const { child, done } = start(project)
    await expect.poll(() => existsSync(project.path('ready1')), { timeout: 60_000 }).toBe(true)
    const own = Number(project.read('pid1'))
    const server = descendantsOf(child.pid).find(
      (pid) => programOf(pid).startsWith('python') && descendantsOf(pid).includes(own),
    )
    process.kill(server, 'SIGKILL')
    const { stdout } = await done
    expect(stdout).toMatch(/The fork server.* was killed by SIGKILL/)
    expect(stdout).toContain('1 failed, 1 passed')
  })

  test('a failure that needs an earlier case is reproduced, and bisect names that case', async () => {
    const project = suite({
      'test_a.py': `SEEN = []
def test_first(): pass
def test_spoils(): SEEN.append(RANK)
def test_third(): pass
def test_victim(): assert not SEEN`,
    })
    await run(project)
    const repro = await project.cli(['repro', '.vitest-nccl/report.json'], ENV)
    expect(repro.stdout).toMatch(/Reproduced 1 of 1 failure.\n.*failed after the 3 tests/)
    const bisect = await project.cli(['bisect', '.vitest-nccl/report.json', '--runs=1'], ENV)
    expect(bisect.stdout).toMatch(/fails after this test:\n +test_a.py > test_spoils\n/)
    expect(bisect.status).toBe(0)
  })
})
