import { dirname } from 'node:path'
import { describe, expect, test } from 'vitest'
import { listedGpus, versionOnlyNccl } from '../support/native.ts'
import { backend, Project } from '../support/project.ts'
import { bareProject } from '../support/python.ts'

async function doctor(args, env) {
  const { status, stdout } = await bareProject()
    .write(
      'include/nccl.h',
      '#define NCCL_MAJOR 2\r\n#define NCCL_MINOR 30\r\n#define NCCL_PATCH 7\r\n',
    )
    .cli(['doctor', '--json', ...args], env)
  const { findings } = JSON.parse(stdout)
  return { status, find: (check) => findings.filter((finding) => finding.check.includes(check)) }
}

describe.concurrent('vitest-nccl doctor', () => {
  test('runs an all-reduce on the world and on a single-rank group, and demands no capability', async () => {
    const { status, find } = await doctor(['--backend', backend])
    const text = expect.stringContaining(
      backend === 'nccl' ? 'right sums on NCCL' : 'the host backend, not NCCL',
    )
    expect(find('All-reduce')).toMatchObject([
      {
        check: 'All-reduce on 2 ranks',
        state: 'ok',
        text,
        facts: { transports: [expect.any(String)] },
      },
      { check: 'All-reduce on a single-rank group', state: 'ok', text },
    ])
    expect(find('Capabilities').map(({ state }) => state)).toEqual(['info', 'info'])
    expect([status, find('Shared memory').length]).toEqual([0, 1])
  })

  test('with no GPU, says so and names the other backends', async () => {
    const { status, stdout } = await bareProject().cli(['doctor'], { CUDA_VISIBLE_DEVICES: '' })
    expect({ status, stdout }).toEqual({
      status: 1,
      stdout: expect.stringMatching(/^problem {2}GPUs: NCCL cannot run here.*\n +Remedy: .*'host'/),
    })
  })

  test.for([
    ['-DCRASH', 'its process crashed', '60000'],
    ['-DHANG', 'it gave no answer in 4000 ms', '4000'],
  ])('a library built with %s is a finding, with a remedy', async ([flag, text, timeout]) => {
    const { status, find } = await doctor(
      ['--library', versionOnlyNccl(23_203, flag), '--timeout', timeout],
      listedGpus(2),
    )
    expect(find('NCCL')).toMatchObject([
      {
        state: 'problem',
        text: expect.stringContaining(text),
        remedy: expect.stringContaining('--library'),
      },
    ])
    expect([status, find('GPU ').length]).toEqual([1, 2])
  })

  test('what a library prints stays out of the JSON', async () => {
    const { find } = await doctor(['--library', versionOnlyNccl(23_203, '-DPRINT')], listedGpus(1))
    expect(find('NCCL')[0]).toMatchObject({ state: 'ok', facts: { version: '2.32.3' } })
  })

  test('a library that is missing, or is none, is a finding that says what was tried', async () => {
    const [missing, foreign] = await Promise.all(
      ['/no/libnccl.so.2', 'include/nccl.h'].map((path) =>
        doctor(['--library', path], listedGpus(1)),
      ),
    )
    expect(missing.find('NCCL')[0].text).toContain('/no/libnccl.so.2): no such file or folder')
    expect(foreign.find('NCCL')[0].text).toMatch(/nccl\.h: (invalid ELF header|file too short)/)
    expect([missing.status, foreign.status]).toEqual([1, 1])
  })

  test('lists other copies and suspicious variables, and judges a build by its header', async () => {
    const env = {
      NCCL_HOME: dirname(versionOnlyNccl(22_809)),
      NCCL_SYMMETRIC_ENABLE: '0',
      NCCL_P2P_DISABLE: 'true',
      NCCL_WIN_ENABLE: '0',
    }
    const { status, find } = await doctor(
      ['--backend', 'host', '--library', versionOnlyNccl(23_203), '--built-with', 'include/nccl.h'],
      env,
    )
    expect(find('Other copy')[0].text).toBe(`2.28.9, ${versionOnlyNccl(22_809)}`)
    expect(find('Variables').map(({ text }) => text)).toEqual([
      expect.stringMatching(/^NCCL_P2P_DISABLE=true .* as 0/),
      expect.stringMatching(/^NCCL_SYMMETRIC_ENABLE .*Did you mean NCCL_WIN_ENABLE\?/),
    ])
    expect(find('Built with 2.30.7, run with 2.32.3')).toMatchObject([
      { state: 'ok' },
      { state: 'warning', text: expect.stringContaining('240 bytes against 248') },
    ])
    expect(status).toBe(0)
  })

  const examineLane = (...flags) =>
    new Project(undefined, { options: '{ lanes: { big: { worldSize: 3 } } }' }).cli(
      ['doctor', ...flags],
      { VITEST_NCCL_LANE: 'big' },
    )

  test("takes the config's options", async () => {
    expect((await examineLane()).stdout).toMatch(
      /^info +Config: vitest.config.ts, lane big\n.*All-reduce on 3 ranks/s,
    )
  })

  test("puts its own flags above the config's options", async () => {
    expect((await examineLane('--world-size=4')).stdout).toContain('on 4 ranks')
  })

  test('goes on past a config that does not load, unless it was named', async () => {
    const project = new Project().write('vitest.config.ts', 'throw new Error("broken")')
    expect(await project.cli(['doctor', `--backend=${backend}`])).toMatchObject({
      status: 0,
      stdout: expect.stringMatching(/^warning +Config: .*broken/),
    })
    expect(await project.cli(['doctor', '--config=vitest.config.ts'])).toMatchObject({ status: 1 })
  })

  test('refuses bad arguments', async () => {
    const project = new Project()
    expect(await project.cli(['doctor', '--built-with', 'latest'])).toMatchObject({
      status: 1,
      stderr: expect.stringContaining('latest is neither'),
    })
    expect(await project.cli(['doctor', '--world-size', '0'])).toMatchObject({
      status: 1,
      stderr: expect.stringContaining('--world-size must be'),
    })
    expect(await project.cli(['doctr'])).toMatchObject({
      status: 2,
      stderr: expect.stringContaining("Did you mean 'doctor'?"),
    })
  })
})

test('ranks that load different releases are named before any init', async () => {
  const homes = JSON.stringify(
    [23_203, 23_203, 22_809].map((code) => dirname(versionOnlyNccl(code))),
  )
  const project = new Project(undefined, {
    options: `{ backend: 'nccl', worldSize: 3, env: (rank) => ({ NCCL_HOME: ${homes}[rank] }) }`,
  })
  const run = await project
    .write('a.test.ts', "import { healthy } from './helpers.ts'\nhealthy()")
    .run([], { ...listedGpus(3), VITEST_NCCL_LIBRARY: '', NCCL_WIN_ENABEL: '0' })
  expect(run.test('next').messages[0]).toMatch(
    /^\[rank 2\] The ranks loaded different NCCL releases.*\n {2}ranks 0-1 {2}2\.32\.3 {2}\/.*\n {2}rank 2 +2\.28\.9/,
  )
  expect(run.stderr).toMatch(
    /Warning: NCCL_WIN_ENABEL is not known to NCCL 2\.32\.3.*Did you mean NCCL_WIN_ENABLE\?/,
  )
})
