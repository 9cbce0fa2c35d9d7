// The tarball of scripts/pack-portable. TARBALL names it.
import { execFileSync, spawnSync } from 'node:child_process'
import { readdirSync, readFileSync, rmSync } from 'node:fs'
import { join } from 'node:path'
import { beforeAll, describe, expect, test } from 'vitest'
import { compareVersions } from '../../src/shared/protocol/facts.ts'
import { repository } from '../support/native.ts'
import { Project } from '../support/project.ts'
import { onOldUserland, TOOLS } from './old-userland.ts'

const { TARBALL } = process.env
if (!TARBALL) throw new Error('Set TARBALL, as .ci/run does.')

const project = new Project()
const binaries = (arch) => project.path(`node_modules/vitest-pool-nccl/build/linux-${arch}`)

beforeAll(() => {
  for (const name of ['node_modules', 'vitest.config.ts'])
    rmSync(project.path(name), { recursive: true })
  const readme = readFileSync(join(repository, 'README.md'), 'utf8')
  for (const [, code, file] of readme.matchAll(/```ts\n(\/\/ (\S+)\n.*?)```/gs))
    project.write(file, code)
  const { devDependencies } = JSON.parse(readFileSync(join(repository, 'package.json'), 'utf8'))
  execFileSync('npm', ['install', '--no-audit', `vitest@${devDependencies.vitest}`, TARBALL], {
    cwd: project.root,
  })
})

describe.for(['x64', 'arm64'])('the binaries for %s', (arch) => {
  test('need glibc 2.28 at most, no C++ runtime, and no folder of the machine that built them', () => {
    const names = readdirSync(binaries(arch)).filter((name) => !name.endsWith('.sha256'))
    expect(names).toHaveLength(5)
    for (const name of names) {
      const text = execFileSync('readelf', ['-dV', join(binaries(arch), name)], {
        encoding: 'utf8',
      })
      const versions = text.match(/(?<=GLIBC_)[\d.]+/g)
      expect(versions.filter((version) => compareVersions(version, '2.28') > 0)).toEqual([])
      expect(text).not.toMatch(/libstdc\+\+|libgcc_s|GLIBCXX|CXXABI|R(UN)?PATH/)
    }
  })
})

test('the addon for Arm loads under qemu, and makes a call on the host backend', () => {
  const script = `
    const { operation } = await import('./node_modules/vitest-pool-nccl/dist/src/rank/comm/calls/plan.js')
    const { loadAddon } = await import('./node_modules/vitest-pool-nccl/dist/src/shared/addon/load.js')
    const engine = new (loadAddon('${binaries('arm64')}/addon.node').Engine)('host')
    await engine.start()
    await engine.connect(1, await engine.makeUniqueId(), 1, 0)
    const place = { id: engine.allocate(8, false).id, offset: 0 }
    await engine.write(place, new Uint8Array(new Int32Array([3, 5]).buffer))
    const reduction = { name: 'preMulSum', factor: new Uint8Array(new Int32Array([2]).buffer) }
    await engine.run(1, [operation('allReduce', 'int32', 2, { input: place, output: place, reduction })])
    console.log(process.arch, new Int32Array(await engine.read(place, 8)).join())
    process.exit()`
  const node = [join(TOOLS, 'node-arm64/usr/bin/node'), '--input-type=module', '-e', script]
  expect(
    spawnSync('qemu-aarch64', ['-L', join(TOOLS, 'node-arm64'), ...node], {
      cwd: project.root,
      encoding: 'utf8',
    }),
  ).toMatchObject({ status: 0, stdout: 'arm64 6,10\n' })
})

test("the README's example runs on glibc 2.28, with no compiler", () => {
  const node = (...words) => onOldUserland('node20', project, ['node', ...words])
  const glibc = node('-p', 'process.report.getReport().header.glibcVersionRuntime')
  expect(glibc).toMatchObject({ stdout: '2.28\n' })
  const run = node('node_modules/vitest/vitest.mjs', 'run', '--pool=nccl')
  expect([run.status, run.stdout], run.stderr).toEqual([
    0,
    expect.stringMatching(/Tests +1 passed/),
  ])
  const program = ['launch', '--nproc-per-node=2', 'node', '-p', 'process.env.RANK']
  expect(node('node_modules/.bin/vitest-nccl', ...program)).toMatchObject({
    status: 0,
    stdout: expect.stringContaining('[rank 1] 1\n'),
  })
})
