// The Node processes of the next pytest file start during the one before.
import { describe, expect, onTestFinished, test } from 'vitest'
import { repository } from '../support/native.ts'
import { descendantsOf, isAlive, readProc } from '../support/processes.ts'
import { bareProject, canRun, PYTHON_ENV } from '../support/python.ts'

const PATIENCE = { timeout: 60_000 }

const fileOf = (name, { comment = '', end = 'pass' } = {}) => `${comment}
import os, time, torch
def test_${name}():
    print("in ${name}, of", os.environ["WORLD_SIZE"], "with", os.environ["MASTER_PORT"], "end")
    while not os.path.exists("finish-${name}"):
        time.sleep(0.01)
    ${end}`

function start(files, args = [], variables = {}) {
  const project = bareProject(undefined)
  for (const [name, text] of Object.entries(files)) project.write(name, text)
  const { child, printed, done } = project.start(
    [`${repository}/dist/src/frontends/cli/main.js`, 'pytest', '--nproc-per-node=2', '-s', ...args],
    { ...PYTHON_ENV, ...variables },
  )
  onTestFinished(() => child.kill() && done)
  const isRank = (pid) => /^[^\0]*node\0.*rank\/main\.js/.test(readProc(pid, 'cmdline'))
  const ranks = () => descendantsOf(child.pid).filter(isRank)
  return {
    project,
    child,
    done,
    ranks,
    printed,
    finish: (name) => project.write(`finish-${name}`, ''),
    /** Resolves to the ranks' processes, once that case runs and there are so many. */
    async during(name, count) {
      await printed(new RegExp(`in ${name}, `))
      await expect.poll(ranks, PATIENCE).toHaveLength(count)
      return ranks()
    },
  }
}

/** A rank that has begun a file has its Python's reaper below it. */
const waitingAmong = (pids) => pids.filter((pid) => descendantsOf(pid).length === 0)

describe.runIf(canRun('PyTorch', 'torch', 'pytest'))('ranks that start ahead', () => {
  const TWO_FILES = { 'test_a.py': fileOf('a'), 'test_b.py': fileOf('b') }

  test('serve the next file, with a new port, and none start during the last', async () => {
    const run = start(TWO_FILES)
    const waiting = waitingAmong(await run.during('a', 4))
    run.finish('a')
    await run.printed(/(in b, .*){2}/s)
    expect(new Set(run.ranks())).toEqual(new Set(waiting))
    run.finish('b')
    const { status, stdout } = await run.done
    expect([status, new Set(stdout.match(/with \d+ end/g)).size]).toEqual([0, 2])
  })

  test('fail nothing if they die as they wait', async () => {
    const run = start(TWO_FILES)
    const waiting = waitingAmong(await run.during('a', 4))
    expect(waiting).toHaveLength(2)
    process.kill(waiting[1], 'SIGKILL')
    await expect.poll(run.ranks, PATIENCE).toHaveLength(3)
    run.finish('a').write('finish-b', '')
    const { status, stdout } = await run.done
    expect([status, stdout]).toEqual([0, expect.stringMatching(/Tests +2 passed/)])
  })

  test('do not serve a file that needs other ranks', async () => {
    const run = start({
      ...TWO_FILES,
      'test_b.py': fileOf('b', { comment: '# @nccl-world-size 3' }),
    })
    const first = await run.during('a', 4)
    run.finish('a').write('finish-b', '')
    const { status, stdout } = await run.done
    expect([status, stdout.match(/in b, of \d/g), first.filter(isAlive)]).toEqual([
      0,
      Array(3).fill('in b, of 3'),
      [],
    ])
  })

  test('are not started when Node is told to load a file, which may be edited', async () => {
    const hookOf = (word) => `process.env.WORD = '${word}'`
    const files = {
      ...TWO_FILES,
      'hook.cjs': hookOf('old'),
      'test_b.py': fileOf('b', { end: 'assert os.environ["WORD"] == "new"' }),
    }
    const run = start(files, [], { NODE_OPTIONS: '--require ./hook.cjs' })
    await run.during('a', 2)
    run.project.write('hook.cjs', hookOf('new'))
    run.finish('a').write('finish-b', '')
    const { status, stdout } = await run.done
    expect([status, stdout]).toEqual([0, expect.stringMatching(/Tests +2 passed/)])
  })

  test('end with a run that stops at its first failure', async () => {
    const run = start({ ...TWO_FILES, 'test_a.py': fileOf('a', { end: 'assert False' }) }, ['-x'])
    const all = await run.during('a', 4)
    run.finish('a')
    const { status, stdout } = await run.done
    expect([status, stdout.includes('in b'), all.filter(isAlive)]).toEqual([1, false, []])
  })

  test('serve a rerun in watch mode, and end when Vitest is killed', async () => {
    const run = start({ 'test_a.py': fileOf('a') }, ['--watch'])
    const waiting = waitingAmong(await run.during('a', 4))
    run.finish('a')
    await run.printed(/Waiting for file changes/)
    run.project.write('test_a.py', fileOf('edited'))
    const all = await run.during('edited', 4)
    expect(all.filter((pid) => !waitingAmong(all).includes(pid))).toEqual(waiting)
    run.child.kill('SIGKILL')
    await expect.poll(() => all.filter(isAlive), PATIENCE).toEqual([])
  })
})
