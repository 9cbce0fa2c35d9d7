// On a stand-in driver and runtime, which can show several real devices where CI has none.
import { describe, expect, test } from 'vitest'
import { readReport } from '../../src/engine/report/read.ts'
import { devicesPrinted, gpusOf, hasGdb, listDevices, listedGpus } from '../support/native.ts'
import { backend, Project } from '../support/project.ts'
import { bareProject } from '../support/python.ts'

const [FIRST, SECOND] = ['GPU-01', 'GPU-02']

async function launch(realGpus, args, env = {}, project = bareProject()) {
  const run = await project.cli(['launch', ...args], { ...listedGpus(realGpus), ...env })
  return { ...run, seen: devicesPrinted(run.stdout), project }
}

describe.runIf(backend === 'host')('virtual GPUs', () => {
  test('spread over the real ones, and the summary and the report say so', async () => {
    const { seen, status, stderr, project } = await launch(2, ['--gpus=4', listDevices()])
    expect(status).toBe(0)
    expect(seen).toMatchObject([
      {
        devices: [
          { current: 0, gpu: FIRST, isPeerOfFirst: 0 },
          { current: 1, gpu: FIRST, isPeerOfFirst: 0 },
          { current: 2, gpu: SECOND, isPeerOfFirst: 1 },
          { current: 3, gpu: SECOND, isPeerOfFirst: 1 },
        ],
        pastTheLast: 101,
        inNewThread: 0,
        next: expect.stringContaining('virtual-gpus'),
        localRank: '',
      },
    ])
    expect(stderr).toContain('on 4 virtual GPUs on 2 × Listed GPU')
    expect(readReport(project.path('.vitest-nccl')).worlds).toMatchObject([{ virtualGpus: 4 }])
  })

  test('are not preloaded where the real ones are enough, and diff shows that', async () => {
    const project = bareProject()
    const into = (folder) => ({ VITEST_NCCL_OUTPUT_DIR: folder })
    const real = await launch(2, ['--gpus=2', listDevices()], into('real'), project)
    expect(real.seen).toMatchObject([{ next: expect.stringContaining('libcudart') }])
    expect(real.stderr).not.toContain('virtual')
    await launch(1, ['--gpus=2', listDevices()], into('virtual'), project)
    const { stdout } = await project.cli(['diff', 'real', 'virtual'])
    expect(stdout).toMatch(/virtual GPUs +none → 2 virtual GPUs on 1 × Listed GPU/)
  })

  test('give each rank a LOCAL_RANK, and each process a host id, of its own', async () => {
    const twice = ['sh', '-c', '"$0"; "$0"', listDevices()]
    const { seen } = await launch(1, ['--nproc-per-node=2', '--', ...twice])
    expect(seen.map(gpusOf)).toEqual(Array.from({ length: 4 }, () => [FIRST, FIRST]))
    expect(seen.map(({ localRank }) => localRank).sort()).toEqual(['0', '0', '1', '1'])
    expect(new Set(seen.map(({ hostId }) => hostId)).size).toBe(4)
  })

  test('can be narrowed by a child, as real ones can', async () => {
    const narrowed = ['env', 'CUDA_VISIBLE_DEVICES=3,1', listDevices()]
    const { seen } = await launch(2, ['--gpus=4', '--', ...narrowed])
    expect(seen.map(gpusOf)).toEqual([[SECOND, FIRST]])
  })

  test.for(['address', 'undefined'])('work beside -fsanitize=%s', async (sanitizer) => {
    const program = listDevices(`-fsanitize=${sanitizer}`)
    const { seen, status } = await launch(1, ['--gpus=3', program])
    expect([status, seen.map(gpusOf)]).toEqual([0, [[FIRST, FIRST, FIRST]]])
  })

  test.runIf(hasGdb())('work under gdb', async () => {
    const wrap = { VITEST_NCCL_WRAP: 'gdb -q -batch -ex run --args' }
    const { seen, stdout } = await launch(1, ['--gpus=3', listDevices()], wrap)
    expect(seen.map(gpusOf)).toEqual([[FIRST, FIRST, FIRST]])
    expect(stdout).toContain('exited normally')
  })

  test('name the limit that a program has met', async () => {
    const failing = ['sh', '-c', 'echo "CUDA error: invalid device ordinal" >&2; exit 1']
    const virtual = await launch(1, ['--gpus=2', '--', ...failing])
    expect(virtual.stderr).toMatch(/invalid device ordinal\n.*static CUDA runtime.*-cudart shared/s)
    expect((await launch(2, ['--gpus=2', '--', ...failing])).stderr).not.toContain('-cudart')
  })

  test("are ruled out by sharing: 'never'", async () => {
    const run = await launch(1, ['--gpus=2', listDevices()], { VITEST_NCCL_SHARING: 'never' })
    expect(run).toMatchObject({ status: 1, seen: [], stderr: expect.stringContaining('never') })
  })

  test('are on for the launch fixture too, unless it turns them off', async () => {
    const project = new Project().write(
      'a.test.ts',
      `import { test } from 'vitest-pool-nccl/fixtures'
      test('by default', ({ launch }) => launch([process.env.PROGRAM], { per: 'node' }))
      test('off', ({ launch }) => launch([process.env.PROGRAM], { per: 'node', virtualGpus: false }))`,
    )
    const env = { ...listedGpus(1), VITEST_NCCL_BACKEND: 'nccl', PROGRAM: listDevices() }
    const run = await project.run([], env)
    expect(run.tests.map(({ output }) => devicesPrinted(output).map(gpusOf))).toEqual([
      [[FIRST, FIRST]],
      [[FIRST]],
    ])
  })
})
