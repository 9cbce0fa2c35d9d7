import {
  existsSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  readlinkSync,
  writeFileSync,
} from 'node:fs'
import { describe, vi } from 'vitest'
import { expect, ProgramError, rank, test } from 'vitest-pool-nccl/fixtures'
import { healthy } from './helpers.ts'

const sh = (script, ...words) => ['sh', '-c', script, 'sh', ...words]
const report = (cases) => `<testsuites><testsuite name="s">${cases}</testsuite></testsuites>`
const writesCases = (cases, then = '') =>
  sh(`printf %s "$2" > "$1"; ${then}`, '{junit}', report(cases))

test('holds nothing of its own', async ({ launch }) => {
  await launch(['true'])
  const open = readdirSync('/proc/self/fd').flatMap((fd) =>
    existsSync(`/proc/self/fd/${fd}`) ? readlinkSync(`/proc/self/fd/${fd}`) : [],
  )
  expect(open.filter((path) => path.includes('nvidia-uvm'))).toEqual([])
  expect(readFileSync('/proc/self/maps', 'utf8')).not.toContain('libnccl')
})

test("has torchrun's variables, and a fresh port each time", async ({ launch, task }) => {
  const print = sh(
    'echo $RANK $WORLD_SIZE $MASTER_ADDR $OMP_NUM_THREADS $OWN ${HOME-none} $PWD; echo $MASTER_PORT >&2',
  )
  const options = { env: (each) => ({ OWN: each * 7, HOME: undefined }), cwd: '/tmp' }
  const [first, second] = [await launch(print, options), await launch(print, options)]
  expect(first).toMatchObject({
    exitCode: 0,
    signal: null,
    timedOut: false,
    library: undefined,
    groups: [],
  })
  expect(first.stdout).toBe(
    `${rank} 2 127.0.0.1 ${process.env.OMP_NUM_THREADS ?? 1} ${rank * 7} none /tmp\n`,
  )
  expect(new Set([first.stderr, second.stderr, `${process.env.MASTER_PORT}\n`]).size).toBe(3)
  task.meta[`port ${rank}`] = first.stderr
})

test('no shell reads its arguments, and wrap goes first', async ({ launch }) => {
  const { stdout } = await launch(['$HOME; `x`', '', '*'], { wrap: ['printf', '%s|'] })
  expect(stdout).toBe('$HOME; `x`||*|\n')
})

test('runs once on a node', async ({ launch }) => {
  const { stdout, exitCode } = await launch(sh('echo $RANK of $WORLD_SIZE'), { per: 'node' })
  expect([stdout, exitCode]).toEqual([rank === 0 ? '0 of 1\n' : '', 0])
})

test("stops the test's clock, fake or real", { timeout: 1000 }, async ({
  launch,
  onTestFinished,
}) => {
  onTestFinished(() => void vi.useRealTimers())
  vi.useFakeTimers()
  await launch(['sleep', '1.5'])
})

test('leaves no descendant', async ({ launch }) => {
  const { stdout } = await launch(sh('setsid sleep 1000 & echo $!'))
  expect(existsSync(`/proc/${Number(stdout)}`)).toBe(false)
})

test('a failure can be expected', async ({ launch }) => {
  const failing = sh('exit $((RANK * 3))')
  await expect(launch(failing)).rejects.toThrow(ProgramError)
  await expect(launch(failing)).rejects.toMatchObject({
    code: 'ERR_PROGRAM',
    exitCode: 3,
    culprits: [1],
  })
  expect(await launch(failing, { reject: false })).toMatchObject({ exitCode: rank * 3 })
  expect(await launch(['sleep', '1000'], { reject: false, timeout: 50 })).toMatchObject({
    timedOut: true,
    signal: 'SIGKILL',
  })
})

test.for([
  ['python3 train.py', {}, 'as a list'],
  [[], {}, 'as a list'],
  [['a', 1], {}, 'Word 1 of the command must be a string'],
  [['a'], { timeOut: 1 }, "Did you mean 'timeout'?"],
  [['a'], { cwd: '/nowhere' }, 'cwd must be a folder'],
  [['a'], { env: { RANK: 1 } }, 'cannot set RANK'],
  [['a'], { junit: true }, 'needs {junit} in the arguments'],
  [['a', '{junit}'], {}, 'means nothing without junit: true'],
])('refuses %j with %j', async ([command, options, message], { launch }) => {
  await expect(launch(command, options)).rejects.toThrow(message)
})

test('cases pass', ({ launch }) =>
  launch(
    writesCases(
      '<testcase classname="k" name="a&lt;b&quot;" time="0.5"/><testcase name="off" status="notrun"/>',
    ),
    { junit: true },
  ))

describe('fails:', () => {
  test('one copy exits', ({ launch }) =>
    launch(sh('if [ $RANK = 1 ]; then echo no such checkpoint >&2; exit 3; fi; sleep 1000'), {
      grace: 50,
    }))
  healthy()

  test.fails('one copy crashes', ({ launch }) => launch(sh('[ $RANK = 1 ] || kill -SEGV $$')))
  test('not awaited', ({ launch }) => void launch(['false']))
  test('no such program', ({ launch }) => launch(['no-such-program'], { reject: false }))
  test('one rank does not launch', ({ launch }) => (rank === 0 ? launch(['true']) : undefined))
  test('one copy leaves early', ({ launch }) =>
    launch(sh('[ $RANK = 0 ] || sleep 1000'), { timeout: 1500 }))

  test('a case fails on one rank', ({ launch }) =>
    launch(
      writesCases(
        `<testcase name="good"/><testcase name="bad">${rank ? '<failure message="1 != 2">at line 9</failure>' : ''}</testcase>`,
      ),
      { junit: true },
    ))
  test('a case runs on one rank', ({ launch }) =>
    launch(writesCases(`<testcase name="all"/>${rank ? '' : '<testcase name="one"/>'}`), {
      junit: true,
    }))
  test('no case executes', ({ launch }) =>
    launch(writesCases('<testcase name="a"><skipped/></testcase>'), { junit: true, reject: false }))
  test('no JUnit file', ({ launch }) => launch(['true', '{junit}'], { junit: true }))

  test('the rank dies under its program', async ({ launch }) => {
    mkdirSync('pids', { recursive: true })
    writeFileSync(`pids/rank-${rank}`, `${process.pid}`)
    await launch(
      sh(
        'echo $$ > pids/$RANK; if [ $RANK = 1 ]; then kill -9 $(cat pids/rank-1); fi; exec sleep 1000',
      ),
    )
  })
  healthy()
})
