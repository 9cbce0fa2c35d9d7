// Kills and freezes random ranks, and interrupts runs, at random moments, and checks what the pool makes of it.
// SOAK_FAULTS, SOAK_INTERRUPTIONS and SOAK_SEED change their numbers and the choices. Timing is not seeded.
import { existsSync, readdirSync, readlinkSync } from 'node:fs'
import { setTimeout as sleep } from 'node:timers/promises'
import { expect, test } from 'vitest'
import { readReport } from '../../src/engine/report/read.ts'
import { ENV } from '../support/plugin.ts'
import { childrenOf, descendantsOf, isAlive, readProc, stateOf } from '../support/processes.ts'
import { Project } from '../support/project.ts'
import { canRun, pytestProject, python } from '../support/python.ts'

const FAULTS = Number(process.env.SOAK_FAULTS ?? 200)
const INTERRUPTIONS = Number(process.env.SOAK_INTERRUPTIONS ?? 50)
const TESTS = 60
const HANG_MS = 60_000
const SIGNALS = ['SIGKILL', 'SIGKILL', 'SIGSEGV', 'SIGTERM', 'SIGSTOP']

// Each test signs off in a file on each rank, which is evidence apart from the pool's own.
const SOURCE = `// @nccl-world-size 3
import { appendFileSync } from 'node:fs'
import { describe } from 'vitest'
import { expect, rank, test } from 'vitest-pool-nccl/fixtures'
describe.for([0, 1, 2])('suite %i', (suite) => {
  test.beforeAll(({ world }) => world.barrier())
  test.afterAll(({ world }) => world.barrier())
  test.for(Array.from({ length: ${TESTS / 3} }, (_, index) => suite * ${TESTS / 3} + index))('%i', async (n, { world, device }) => {
    const group = await world.split({ color: 0, key: -rank })
    await expect(await group.allReduce(device.full(n % 5 ? 16 : 1 << 18, n))).toHaveValues(3 * n)
    expect(n % 7 === 3 && rank === n % 3, 'planned').toBe(false)
    await world.barrier()
    appendFileSync('signed', n + ' ' + rank + '\\n')
  })
})`

const PYTHON_SOURCE = `# @nccl-world-size 3
import pytest, torch, torch.distributed as dist

@pytest.fixture(scope="class", autouse=True)
def barriers(world):
    dist.barrier()
    yield
    dist.barrier()

def check(n, device):
    rank = dist.get_rank()
    tensor = torch.full((16 if n % 5 else 1 << 18,), n, device=device)
    for _ in range(20):
        dist.all_reduce(tensor, dist.ReduceOp.MAX)
    dist.all_reduce(tensor)
    assert tensor.eq(3 * n).all()
    dist.barrier()
    assert not (n % 7 == 3 and rank == n % 3), "planned"
    with open("signed", "a") as signed:
        print(n, rank, file=signed)
${[0, 1, 2]
  .map(
    (suite) => `
class TestSuite${suite}:
    @pytest.mark.parametrize("n", range(${(suite * TESTS) / 3}, ${((suite + 1) * TESTS) / 3}))
    def test(self, n, device):
        check(n, device)
`,
  )
  .join('')}`

const SUBJECTS = {
  TypeScript: {
    makeProject: () =>
      new Project(undefined, {
        options: '{ startTimeout: 6000 }',
        test: '{ testTimeout: 3000, hookTimeout: 3000 }',
      }).write('a.test.ts', SOURCE),
    findOwner: findRank,
    findVictim: findRank,
    longestDelayMs: 2500,
  },
  Python: {
    makeProject: () =>
      pytestProject(undefined, {
        options: 'startTimeout: 10_000',
        test: 'testTimeout: 3000',
      }).write('test_a.py', PYTHON_SOURCE),
    findOwner: findReaper,
    findVictim: findPython,
    longestDelayMs: 6000,
  },
}

let state = Number(process.env.SOAK_SEED ?? 1)
function random(below) {
  state = (Math.imul(state, 1_664_525) + 1_013_904_223) >>> 0
  return Math.floor((state / 2 ** 32) * below)
}

function findRank(vitest, rank) {
  return childrenOf(vitest)
    .flatMap(childrenOf)
    .find((pid) => readProc(pid, 'cmdline').includes(`{"rank":${rank},`))
}

/** That of a rank's Python has the rank's variables. */
function findReaper(vitest, rank) {
  return childrenOf(vitest).find((pid) =>
    readProc(pid, 'environ').split('\0').includes(`RANK=${rank}`),
  )
}

const outputOf = (pid) => readProc(pid, 'fd/1', readlinkSync)

/** A forked Python descends from the server. Its own reaper has the same output as the rank's. */
function findPython(vitest, rank) {
  const output = outputOf(findReaper(vitest, rank))
  const isPython = (pid) => readProc(pid, 'comm').startsWith('python')
  return descendantsOf(vitest)
    .filter((pid) => output && outputOf(pid) === output && !isPython(pid))
    .flatMap(childrenOf)
    .findLast(isPython)
}

/** This also finds those whose parents have gone. */
function processesIn(folder) {
  return readdirSync('/proc').filter(
    (pid) => /^\d+$/.test(pid) && readProc(pid, 'cwd', readlinkSync).startsWith(folder),
  )
}

async function until(condition, what) {
  const deadline = Date.now() + HANG_MS
  while (!condition()) {
    if (Date.now() > deadline) throw new Error(`Hung: ${what}`)
    await sleep(2)
  }
}

/** Stops the process first, so that the signal is known to have hit a live rank. */
async function strike(pid, signal) {
  try {
    process.kill(pid, 'SIGSTOP')
  } catch {
    return false
  }
  await until(() => stateOf(pid) === 'T' || !isAlive(pid), 'stopping a rank')
  if (!isAlive(pid)) return false
  process.kill(pid, signal)
  if (signal === 'SIGSEGV' || signal === 'SIGTERM') process.kill(pid, 'SIGCONT')
  return true
}

async function runOnce({ makeProject, findOwner, findVictim, longestDelayMs }) {
  const project = makeProject()
  const { child, done } = project.write('signed', '').begin()
  const [injected, seen] = [[], new Set()]
  const isOver = () => child.exitCode !== null || child.signalCode !== null
  while (!isOver()) {
    const fault = {
      rank: random(3),
      signal: SIGNALS[random(SIGNALS.length)],
      delay: random(longestDelayMs),
    }
    await until(() => isOver() || findVictim(child.pid, fault.rank), 'waiting for ranks')
    await sleep(fault.delay)
    const [pid, family] = [findVictim(child.pid, fault.rank), descendantsOf(child.pid)]
    for (const member of family) seen.add(member)
    const outputs = [0, 1, 2].map((rank) => outputOf(findOwner(child.pid, rank))).filter(Boolean)
    const world = family.filter((member) => outputs.includes(outputOf(member)))
    if (!pid || !(await strike(pid, fault.signal))) continue
    injected.push(fault)
    await until(() => ![pid, ...world].some(isAlive), `after ${JSON.stringify(fault)}`)
  }
  return { run: await done, injected, seen, signed: project.read('signed') }
}

function check({ run, injected, seen, signed }) {
  const messages = [...run.tests, ...run.suites].flatMap((task) => task.messages)
  const remarks = [...messages, ...run.tests.map(({ note }) => note ?? '')]
  const notes = new Set(
    remarks.flatMap((text) => /while starting too\. (.*)/.exec(text)?.[1] ?? []),
  )
  const reported = [...messages.filter((message) => !message.includes('planned')), ...notes].map(
    (message) => {
      const [, ranks, signal = 'SIGSTOP'] =
        /^\[ranks? ([\d,-]+)\] (?:(?:The process|Python) was killed by (\w+)|.*imed out)/.exec(
          message,
        ) ?? [message, message]
      return `${ranks} ${signal}`
    },
  )
  const expected = injected.map(({ rank, signal }) => `${rank} ${signal}`).sort()
  expect(reported.sort(), run.stderr).toEqual(expected)

  for (const { name, state: verdict, messages: own, note } of run.tests) {
    const n = Number(/(\d+)\]?$/.exec(name)[1])
    const isSigned = [0, 1, 2].every((rank) => signed.split('\n').includes(`${n} ${rank}`))
    if (verdict === 'passed')
      expect(isSigned, `${name} passed without running everywhere`).toBe(true)
    if (verdict === 'failed' && n % 7 !== 3) expect(own.join(), name).not.toContain('planned')
    const hasFailedSuite = run.suites.some(({ errors }) => errors.length > 0)
    if (verdict === 'skipped')
      expect(Boolean(note) || hasFailedSuite, `${name} was skipped for no reason`).toBe(true)
  }
  expect(run).toMatchObject({ status: 1, unhandled: [] })
  expect([...seen].filter(isAlive)).toEqual([])
}

const LANGUAGES = ['TypeScript', ...(canRun('PyTorch', 'torch', 'pytest') ? ['Python'] : [])]

test.for(LANGUAGES)(
  `${FAULTS} faults in %s are all reported, with no hang, wrong verdict or leftover`,
  async (language) => {
    const tally = { runs: 0, faults: 0, passed: 0, failed: 0, skipped: 0 }
    while (tally.faults < FAULTS) {
      const result = await runOnce(SUBJECTS[language])
      check(result)
      tally.runs++
      tally.faults += result.injected.length
      for (const { signal } of result.injected) tally[signal] = (tally[signal] ?? 0) + 1
      for (const { state: verdict } of result.run.tests) tally[verdict]++
    }
    console.log(tally)
    expect(tally.passed).toBeGreaterThan(0)
  },
)

/** The suite's last test never ends, and nothing in it fails, so only the signal can keep a run from being green. */
const ENDLESS = {
  TypeScript: (project) =>
    project
      .write(
        'a.test.ts',
        `${SOURCE.replace('n % 7 === 3', 'false')}\ntest('endless', () => new Promise(() => {}), 1e6)`,
      )
      .vitest(['run', '--pool=nccl']),
  Python: (project) =>
    project
      .write(
        'test_a.py',
        `${PYTHON_SOURCE.replace('n % 7 == 3', 'False')}\ndef test_endless():\n    __import__("time").sleep(1000)`,
      )
      .start(['-m', 'pytest', '-p', 'pytest_nccl', '--nccl-ranks=3'], ENV, { program: python }),
}

test.for(LANGUAGES)(
  `${INTERRUPTIONS} interruptions in %s leave no process and no green report`,
  async (language) => {
    const { makeProject, longestDelayMs } = SUBJECTS[language]
    for (let count = 0; count < INTERRUPTIONS; count++) {
      const project = makeProject()
      const { child, done } = ENDLESS[language](project)
      const plan = { signal: ['SIGINT', 'SIGTERM'][random(2)], delay: random(2 * longestDelayMs) }
      await sleep(plan.delay)
      child.kill(plan.signal)
      await until(() => child.exitCode !== null || child.signalCode !== null, JSON.stringify(plan))
      await until(() => processesIn(project.root).length === 0, `after ${JSON.stringify(plan)}`)
      expect((await done).status, JSON.stringify(plan)).not.toBe(0)
      const stored = project.path('.vitest-nccl/report.json')
      if (existsSync(stored)) expect(readReport(stored).status).toBe('interrupted')
    }
  },
)
