import { execFileSync } from 'node:child_process'
import { existsSync, mkdirSync, readdirSync, realpathSync, writeFileSync } from 'node:fs'
import { hostname } from 'node:os'
import { beforeAll, describe, expect, test, vi } from 'vitest'
import { readReport } from '../../src/engine/report/read.ts'
import { backend, Project } from '../support/project.ts'

const PASSING = "import { healthy } from './helpers.ts'\nhealthy()"
const stored = (project, folder = '.vitest-nccl') => readReport(project.path(folder))

describe('a run with failures', () => {
  const options =
    "{ env: (rank) => ({ SIDE: rank, HF_TOKEN: 'hunter2', PROXY: 'http://me:hunter2@proxy' }) }"
  let project
  let run
  let report
  const entry = (name) => report.tests.find((each) => each.name === name)
  beforeAll(async () => {
    project = new Project('report', { options })
    run = await project.run(['--reporter=junit', '--outputFile.junit=junit.xml'])
    report = stored(project)
  })

  test('has one world, with the facts that each rank read and its secrets masked', () => {
    expect(report).toMatchObject({
      schemaVersion: 1,
      status: 'failed',
      lane: null,
      worlds: [{ id: 0, size: 2, backend }],
    })
    const [{ ranks }] = report.worlds
    expect(ranks).toMatchObject(
      [0, 1].map((rank) => ({
        rank,
        host: hostname(),
        env: { SIDE: `${rank}`, HF_TOKEN: '***', PROXY: 'http://***@proxy' },
      })),
    )
    expect(realpathSync(ranks[0].library.path)).toBe(ranks[0].library.path)
    expect(
      project.read('.vitest-nccl/report.json') + project.read('.vitest-nccl/report.html'),
    ).not.toContain('hunter2')
    if (backend !== 'nccl') return
    const [name, uuid, driverVersion, computeCapability] = execFileSync(
      'nvidia-smi',
      ['--query-gpu=name,uuid,driver_version,compute_cap', '--format=csv,noheader'],
      { encoding: 'utf8' },
    ).split(/, |\n/)
    expect(ranks[0].device).toMatchObject({
      name,
      uuid,
      driverVersion,
      computeCapability,
      cudaVersion: expect.stringMatching(/^1\d\.\d$/),
    })
    expect(ranks[0].device.fabric.state).not.toBe('unknown')
    expect(ranks[0].env.NCCL_DEBUG_FILE).toBeUndefined()
  })

  test("has each rank's assertions, calls and output, and every group's backend", () => {
    const { ranks, groups } = entry('all-reduce sums')
    expect(ranks[1]).toMatchObject({
      state: 'pass',
      assertions: 1,
      callCount: 2,
      output: 'hello from 1\n',
    })
    expect(ranks[1].calls[0]).toMatchObject({
      call: 'allReduce(1024 × float32, sum)',
      group: 'world',
      state: 'cleared',
    })
    expect(groups).toMatchObject([
      {
        name: 'world',
        ranks: [0, 1],
        backend: { type: backend, transports: [expect.any(String)] },
      },
      { name: 'first', ranks: [0], backend: { type: backend, transports: [] } },
    ])
  })

  test('names each cause, inside tests and outside', () => {
    expect(entry('gradients are averaged').cause).toEqual({ kind: 'mismatch', ranks: [0, 1] })
    expect(entry('shard 0 loads').cause).toEqual({ kind: 'error', ranks: [1] })
    expect(entry('teardown > crashes').cause).toEqual({ kind: 'crash', ranks: [1] })
    expect(entry('teardown > survives')).toMatchObject({
      state: 'pass',
      afterRestart: true,
      cause: null,
    })
    expect(report.errors).toMatchObject([
      { name: 'teardown', cause: { kind: 'assertion', ranks: [1] } },
    ])
  })

  test('requires skips with what was needed and what was found', () => {
    expect(run.states['requires > met']).toBe('passed')
    expect(run.test('requires > unmet').note).toMatch(
      /^requires at least 2 nodes, but found 1; requires NCCL >=99, but found .+; requires compute capability >=99\.0, but found/,
    )
    expect(run.test('requires > not awaited')).toMatchObject({
      state: 'skipped',
      note: 'requires at least 64 ranks, but found 2',
    })
    expect(run.test('requires > in beforeAll > inside')).toMatchObject({
      state: 'skipped',
      note: 'requires mnnvl: true, but found mnnvl: false',
    })
    expect(run.test('requires > misspelt').messages[0]).toContain("Did you mean 'minRanks'?")
  })

  test('the summary shows twenty failures with one cause as one, and no control characters', () => {
    const summary = run.stderr.slice(run.stderr.indexOf('[nccl]'))
    expect(summary).toMatch(
      /25 failures, with 6 causes:\n {2}20 × error: Error: \[rank 1\] checkpoint not found\n(.*shard \d loads\n){3} {4}and 17 more\n {4}Reproduce: /,
    )
    expect(summary).toContain(`[nccl] Report: .vitest-nccl/runs/${report.runs[0].id}/report.html`)
    expect(summary).not.toContain('\u001b')
  })

  test('JUnit carries the ranks and the backend, and the default reporter is spared them', () => {
    expect(project.read('junit.xml')).toMatch(
      new RegExp(
        `name="shard 0 loads"[^]*?"nccl.backend" value="${backend} \\d[^]*?"nccl.ranks" value="0:pass 1:fail"`,
      ),
    )
    expect(run.stdout + run.stderr).not.toContain('nccl.ranks')
  })

  test('each set of ranks leaves its logs', () => {
    const folder = `.vitest-nccl/runs/${report.runs[0].id}`
    expect(readdirSync(project.path(folder))).toEqual([
      '1-report.test.ts',
      '2-report.test.ts',
      'cases.junit.xml',
      'report.html',
      'report.json',
    ])
    expect(project.read(`${folder}/1-report.test.ts/rank-1.log`)).toBe(
      '--- report.test.ts > all-reduce sums\nhello from 1\n',
    )
    if (backend === 'nccl')
      expect(project.read(`${folder}/1-report.test.ts/rank-1.nccl.log`)).toContain('Init COMPLETE')
  })

  test('the reproduce command runs that one test in a shell, whatever its name', async () => {
    const { reproduce, name } = report.tests.at(-1)
    const again = new Project('report', { options })
    again.write(
      'bin/npx',
      `#!/bin/sh\nshift\nexec '${process.execPath}' node_modules/vitest/vitest.mjs "$@"`,
    )
    execFileSync('chmod', ['+x', again.path('bin/npx')])
    await again.start(['-e', 'child_process.spawnSync("sh", ["-c", process.argv[1]])', reproduce], {
      PATH: `${again.path('bin')}:${process.env.PATH}`,
    }).done
    expect(stored(again).tests.filter(({ state }) => state !== 'skip')).toMatchObject([
      { name, state: 'fail' },
    ])
    expect(existsSync(again.path('pwned'))).toBe(false)
  })
})

describe.concurrent('report.json', () => {
  test('is written on Ctrl-C, with what was decided and what was not', async () => {
    const project = new Project('lifetime')
    const { child, printed, done } = project.vitest(['run', '--pool=nccl'])
    await printed(/stuck 1/)
    child.kill('SIGINT')
    await done
    expect(stored(project)).toMatchObject({
      status: 'interrupted',
      tests: [{ name: 'decided', state: 'pass' }],
      notRun: [{ name: 'stuck for ever' }],
    })
    expect(project.read('.vitest-nccl/report.html')).toContain('The run was interrupted')
  })

  test("survives SIGKILL of Vitest, and is not the last run's", async () => {
    const project = new Project('lifetime').write('.vitest-nccl/report.html', 'stale')
    const { child, printed, done } = project.vitest(['run', '--pool=nccl'])
    await printed(/stuck 1/)
    await vi.waitFor(() => expect(stored(project).tests).toHaveLength(1), { timeout: 60_000 })
    child.kill('SIGKILL')
    await done
    expect([stored(project).status, existsSync(project.path('.vitest-nccl/report.html'))]).toEqual([
      'running',
      false,
    ])
  })

  test('goes to outputDir, where ten runs are kept and nothing else is removed', async () => {
    const project = new Project(undefined, { options: "{ outputDir: 'out' }" })
      .write('a.test.ts', PASSING)
      .write('out/runs/mine/report.html', '')
    for (let day = 10; day < 22; day++)
      project.write(`out/runs/200001${day}T000000000Z-abcdef/report.html`, '')
    await project.run()
    expect(stored(project, 'out').status).toBe('passed')
    expect(readdirSync(project.path('out/runs'))).toEqual([
      ...Array.from({ length: 9 }, (_, day) => `200001${day + 13}T000000000Z-abcdef`),
      stored(project, 'out').runs[0].id,
      'mine',
    ])
  })

  test('that cannot be written fails the run, with the cure', async () => {
    const run = await new Project()
      .write('a.test.ts', PASSING)
      .run([], { VITEST_NCCL_OUTPUT_DIR: 'a.test.ts/out' })
    expect(run).toMatchObject({
      status: 1,
      stderr: expect.stringMatching(/outputDir cannot be written.*VITEST_NCCL_OUTPUT_DIR/),
    })
  })
})

describe('vitest-nccl report', () => {
  let project
  beforeAll(async () => {
    project = new Project()
      .write('a.test.ts', PASSING)
      .write('b.test.ts', `${PASSING}\nthrow new Error('broken')`)
    for (const shard of [1, 2])
      await project.run([`--shard=${shard}/2`], { VITEST_NCCL_OUTPUT_DIR: `shard${shard}` })
  })

  test('merges shards, counts a run once, and draws the page again', async () => {
    const { status, stdout } = await project.cli([
      'report',
      'shard1',
      'shard2/report.json',
      'shard1',
      '--out',
      'merged',
    ])
    expect({ status, stdout }).toEqual({
      status: 0,
      stdout: expect.stringMatching(/1 failure, with 1 cause.*broken.*Tests: 1 passed/s),
    })
    const merged = stored(project, 'merged')
    expect(merged).toMatchObject({
      status: 'failed',
      runs: [{}, {}],
      errors: [{ file: 'b.test.ts' }],
    })
    expect(merged.worlds.find(({ id }) => id === merged.tests[0].world).backend).toBe(backend)
    expect(project.read('merged/report.html')).toContain('2 runs merged')
  })

  test('reads a file that was saved again with a byte-order mark, or as UTF-16', () => {
    const text = `\uFEFF${project.read('shard1/report.json')}\r\n`
    mkdirSync(project.path('saved'))
    for (const encoding of ['utf8', 'utf16le']) {
      writeFileSync(project.path('saved/report.json'), text, encoding)
      expect(stored(project, 'saved')).toEqual(stored(project, 'shard1'))
    }
  })

  test.for([
    ['truncated', (text) => text.slice(0, 200), 'is truncated or damaged'],
    ['empty', () => '', 'is truncated or damaged'],
    ['foreign', () => '{"numTotalTests":1}', 'is not a report of vitest-pool-nccl'],
    ['not JSON', () => '<testsuites/>', 'is not a report of vitest-pool-nccl'],
    [
      'newer',
      (text) => text.replace('"schemaVersion":1', '"schemaVersion":2'),
      'has format 2, which is newer',
    ],
    [
      'altered',
      (text) => text.replace('"size":2', '"size":"<b>"'),
      'is a damaged report: /worlds/0/size must be integer',
    ],
  ])('says so of a file that is %s', async ([, alter, message]) => {
    project.write('bad.json', alter(project.read('shard1/report.json')))
    expect(await project.cli(['report', 'bad.json'])).toMatchObject({
      status: 1,
      stderr: expect.stringContaining(`bad.json ${message}`),
    })
  })
})

describe.runIf(backend === 'nccl')("the user's own NCCL_DEBUG settings", () => {
  const source = `${PASSING}\nimport { test } from 'vitest'\ntest('env', ({ task }) => { task.meta.file = process.env.NCCL_DEBUG_FILE ?? 'none' })`

  test('print nothing when there are none, and children do not inherit ours', async () => {
    const run = await new Project().write('a.test.ts', source).run()
    expect([run.test('next').output, run.test('env').meta.file]).toEqual(['', 'none'])
  })

  test('print the log with its subsystems, or only its warnings', async () => {
    const project = new Project().write('a.test.ts', source)
    expect(
      (await project.run([], { NCCL_DEBUG: 'info', NCCL_DEBUG_SUBSYS: 'COLL' })).test('next')
        .output,
    ).toMatch(/\[rank 1\] .* NCCL INFO AllReduce: opCount/)
    const { output } = (await project.run([], { NCCL_DEBUG: 'WARN' })).test('next')
    expect([/NCCL version \d/.test(output), output.includes('NCCL INFO')]).toEqual([true, false])
  })

  test('write their files, and a stray variable is a warning', async () => {
    const project = new Project().write('a.test.ts', source)
    const run = await project.run([], {
      NCCL_DEBUG: 'INFO',
      NCCL_DEBUG_FILE: 'nccl.%p.log',
      NCCL_SYMMETRIC_ENABLE: '0',
    })
    expect(project.read(`nccl.${run.test('next').meta.pid}.log`)).toContain('Init COMPLETE')
    expect(run.stderr).toMatch(/Warning: NCCL_SYMMETRIC_ENABLE is not known.*NCCL_WIN_ENABLE/)
  })
})
