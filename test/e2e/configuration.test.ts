import { chmodSync } from 'node:fs'
import { describe, expect, test } from 'vitest'
import { hasGdb, listedGpus } from '../support/native.ts'
import { Project } from '../support/project.ts'

const SOURCE = `import { healthy } from './helpers.ts'
import { test } from 'vitest-pool-nccl/fixtures'
test('plain', ({ task }) => { task.meta[process.env.RANK] = process.env.WRAPPED ?? 'no' })
healthy('a')
healthy('b')`

const projectWith = (options, test) =>
  new Project(undefined, { options, test }).write('a.test.ts', SOURCE)
const NO_GPU = { CUDA_VISIBLE_DEVICES: '' }

describe.concurrent('a world that cannot start fails once, with cause and cure', () => {
  async function obstacle(options, env) {
    const run = await projectWith(options).run([], env)
    expect(run).toMatchObject({ status: 1, states: { plain: 'passed', a: 'failed', b: 'skipped' } })
    expect(run.test('a').errors).toHaveLength(1)
    return run.test('a').messages[0]
  }

  test('no GPU', async () => {
    expect(await obstacle("{ backend: 'nccl' }", NO_GPU)).toMatch(
      /^NCCL cannot run here: the CUDA driver.*backend: 'host', or 'auto'/s,
    )
  })

  test('a broken driver, which auto does not hide', async () => {
    expect(await obstacle("{ backend: 'auto' }", listedGpus(-1))).toMatch(
      /its process crashed.*'auto' does not hide a broken driver/s,
    )
  })

  test('an explicit library that is not there', async () => {
    const message = await obstacle("{ backend: 'auto' }", {
      ...listedGpus(2),
      VITEST_NCCL_LIBRARY: '/nowhere/libnccl.so.2',
    })
    expect(message).toMatch(
      /^\[ranks 0-1\] No usable NCCL library was found\. Tried:\n {2}the library option \(\/nowhere\/libnccl\.so\.2\): no such file or folder\nInstall/,
    )
  })

  test('too few GPUs', async () => {
    const message = await obstacle("{ backend: 'nccl' }", {
      ...listedGpus(1),
      VITEST_NCCL_SHARING: ' Never ',
    })
    expect(message).toContain("2 ranks need 2 GPUs with sharing: 'never', and 1 is visible")
  })
})

describe.concurrent('options', () => {
  test("backend: 'auto' uses the host backend where there is no GPU, and says so", async () => {
    const run = await projectWith("{ backend: 'auto' }").run([], NO_GPU)
    expect(run).toMatchObject({
      status: 0,
      stderr: expect.stringMatching(/2 ranks on the host backend, not NCCL: the CUDA driver/),
    })
  })

  test("worldSize: 'gpus' and CUDA_VISIBLE_DEVICES follow the driver", async () => {
    const project = new Project(undefined, { options: "{ backend: 'nccl', worldSize: 'gpus' }" })
    project.write(
      'a.test.ts',
      "import { test } from 'vitest'\ntest('env', ({ task }) => { task.meta.env = { ...process.env } })",
    )
    const { env } = (
      await project.run([], {
        ...listedGpus(8),
        CUDA_VISIBLE_DEVICES: '0,1,2',
        NCCL_COMM_ID: '127.0.0.1:1',
      })
    ).test('env').meta
    expect(env).toMatchObject({
      WORLD_SIZE: '3',
      CUDA_VISIBLE_DEVICES: expect.stringMatching(/^GPU-01[\w-]+,GPU-02[\w-]+,GPU-03[\w-]+$/),
    })
    expect(env.NCCL_RAS_ADDR).toMatch(/^127\.0\.0\.1:\d+$/)
    expect([env.NCCL_HOSTID, env.NCCL_COMM_ID]).toEqual([undefined, undefined])
  })

  test('a variable beats the option, a comment beats both, and a stray variable is named', async () => {
    const project = projectWith('{ worldSize: 4 }').write(
      'b.test.ts',
      `\uFEFF/* @NCCL-World-Size: "3" */\r\nimport { test } from 'vitest'\r\ntest('commented', () => {})`,
    )
    const run = await project.run([], {
      VITEST_NCCL_WORLD_SIZE: " '1' ",
      VITEST_NCCL_WORLDSIZE: '2',
    })
    expect([run.test('a').ranks.length, run.test('commented').ranks.length]).toEqual([1, 3])
    expect(run.stderr).toMatch(
      /VITEST_NCCL_WORLDSIZE is not a variable of this pool.*Did you mean VITEST_NCCL_WORLD_SIZE\?/,
    )
  })

  test.for([
    ['{ worldsize: 2 }', '{}', "nccl() has no option 'worldsize'. Did you mean 'worldSize'?"],
    ['{ worldSize: 257 }', '{}', 'from 1 to 256, but is 257'],
    ['{ debugRank: 2 }', '{}', "debugRank is 2, but this file's ranks are numbered 0 to 1"],
    ['{}', "{ runner: './a.test.ts' }", 'the `runner` option cannot be used'],
    [
      "{ wrap: 'no-such-wrapper' }",
      '{}',
      'could not be run: no-such-wrapper: No such file or directory',
    ],
  ])('%s with %s is refused', async ([options, config, message]) => {
    expect(await projectWith(options, config).run()).toMatchObject({
      status: 1,
      stderr: expect.stringContaining(message),
    })
  })

  test('the fixtures outside the pool say how to select it', async () => {
    const run = await projectWith('{}').run([], {}, { flag: false })
    expect(run.suite('a.test.ts').messages[0]).toMatch(
      /imported outside the nccl pool.*--pool=nccl/,
    )
  })
})

describe.concurrent('wrap and debugRank', () => {
  test('wrap goes before each rank, and no shell reads it', async () => {
    const project = projectWith("{ wrap: (rank) => ['./wrap.sh', `$HOME; ${rank}`] }").write(
      'wrap.sh',
      '#!/bin/sh\nexport WRAPPED="$1"\nshift\n"$@"',
    )
    chmodSync(project.path('wrap.sh'), 0o755)
    const run = await project.run()
    expect(run).toMatchObject({
      status: 0,
      tests: [{ meta: { 0: '$HOME; 0', 1: '$HOME; 1' } }, {}, {}],
    })
  })

  test.runIf(hasGdb())(
    'gdb runs one rank, which sits at a breakpoint past every deadline',
    async () => {
      const project = new Project().write(
        'a.test.ts',
        `import { rank, test } from 'vitest-pool-nccl/fixtures'
       import { faults } from './helpers.ts'
       test('pauses', { timeout: 100 }, async ({ world }) => { faults.printLines(1n); await world.barrier() })`,
      )
      const gdb = `gdb -q -batch -readnever -ex 'set breakpoint pending on' -ex 'break dprintf' -ex run -ex 'shell sleep 2' -ex delete -ex continue --args`
      const run = await project.run([], {
        VITEST_NCCL_WRAP: gdb,
        VITEST_NCCL_DEBUG_RANK: '1',
        VITEST_NCCL_START_TIMEOUT: '100',
      })
      expect(run).toMatchObject({ status: 0, states: { pauses: 'passed' } })
      expect(run.stdout.match(/Breakpoint 1, /g)).toHaveLength(1)
      expect(run.test('pauses').output).toBe('[rank 0] native line 0\n')
    },
  )

  test('--inspect-brk stops the debugged rank alone', async ({ onTestFinished }) => {
    const { child, printed, done } = projectWith('{ debugRank: 1 }').vitest([
      'run',
      '--pool=nccl',
      '--inspect-brk=127.0.0.1:0',
      '--no-file-parallelism',
    ])
    onTestFinished(() => child.kill() && done)
    const { stderr } = await printed(/Debugger listening on ws:\/\/127\.0\.0\.1/)
    // Only the debugged rank writes straight to the terminal, with no label.
    expect(stderr).toMatch(/^Debugger listening/m)
  })
})
