// Real NCCL releases, with no GPU. RELEASES_FOLDER has a prefix for each, named by its version,
// and CUDA_PREFIX is a conda environment with CUDA's headers and a recent libstdc++.
import { execFileSync } from 'node:child_process'
import { readdirSync, readFileSync, realpathSync } from 'node:fs'
import { join } from 'node:path'
import { describe, expect, test } from 'vitest'
import { repository } from '../support/native.ts'
import { Project } from '../support/project.ts'
import { readTable } from './table.ts'

const { RELEASES_FOLDER, CUDA_PREFIX } = process.env
if (!RELEASES_FOLDER || !CUDA_PREFIX)
  throw new Error('Set RELEASES_FOLDER and CUDA_PREFIX, as .ci/run does.')

const declared = (header) =>
  Array.from(
    readFileSync(join(repository, 'native', header), 'utf8').matchAll(
      /(\w+)\{\s*library_,\s*"(\w+)"\}/g,
    ),
    ([, member, symbol]) => ({ member, symbol }),
  )

const ncclRows = new Map([...readTable(13)].filter(([name]) => name.startsWith('nccl')))

/** The types of the parameters of each function in a release's header. */
function readFunctions(version) {
  const header = readFileSync(join(RELEASES_FOLDER, version, 'include', 'nccl.h'), 'utf8')
  return new Map(
    Array.from(header.matchAll(/^ncclResult_t +(nccl\w+)\(([^)]*)\)/gm), ([, name, parameters]) => [
      name,
      parameters.split(',').map((each) => each.replace(/const |\w+$|\s/g, '')),
    ]),
  )
}

test("the virtual GPUs' table has each function of NCCL that takes a stream, and no unknown one", () => {
  const functions = new Map(
    readdirSync(RELEASES_FOLDER).flatMap((each) => [...readFunctions(each)]),
  )
  const takingStreams = [...functions.keys()].filter((name) =>
    functions.get(name).includes('cudaStream_t'),
  )
  // ncclPutSignal has more arguments than a wrapper passes on, and the three must share a stream.
  expect(takingStreams.filter((name) => !ncclRows.has(name))).toEqual([
    'ncclPutSignal',
    'ncclSignal',
    'ncclWaitSignal',
  ])
  expect([...ncclRows.keys()].filter((name) => !functions.has(name))).toEqual([])
})

describe.for(readdirSync(RELEASES_FOLDER))('NCCL %s', (version) => {
  const prefix = join(RELEASES_FOLDER, version)
  const library = realpathSync(join(prefix, 'lib', 'libnccl.so.2'))

  test("has the parameters that the virtual GPUs' table expects", () => {
    const expected = {
      givesDeviceOfCommunicator: ([at, comm]) => ({ [at]: 'int*', [comm]: 'ncclComm_t' }),
      joinsDevices: ([made, count, at]) => ({
        [made]: 'ncclComm_t*',
        [count]: 'int',
        [at]: 'int*',
      }),
      queuesOnCommunicator: ([at]) => ({ [at]: 'ncclComm_t', [at + 1]: 'cudaStream_t' }),
    }
    const wrapped = [...readFunctions(version)].filter(([name]) => ncclRows.has(name))
    for (const [name, types] of wrapped) {
      const [{ rule, places }] = ncclRows.get(name)
      expect(Object.fromEntries(types.entries()), name).toMatchObject(expected[rule](places))
    }
    expect(wrapped.length).toBeGreaterThanOrEqual(10)
  })

  test('has the types, constants and signatures that the addon declares', () => {
    const exported = execFileSync('nm', ['-D', '--defined-only', library], {
      encoding: 'utf8',
      maxBuffer: 1 << 26,
    })
    const [all, driver] = [declared('nccl/library.h'), declared('cuda/driver.h')]
    const present = all.filter(({ symbol }) => exported.includes(` ${symbol}\n`))
    expect(present.length).toBeGreaterThanOrEqual(version.startsWith('2.3') ? all.length : 23)
    expect(Math.min(all.length, driver.length)).toBeGreaterThan(25)

    const calls = [
      ...present.map(({ member, symbol }) => `NCCL_CALL(${member}, ${symbol});`),
      ...declared('cuda/nvrtc.h').map(({ member, symbol }) => `NVRTC_CALL(${member}, ${symbol});`),
      ...driver.map(({ member, symbol }) => `CUDA_CALL(${member}, ${symbol});`),
    ]
    const scratch = new Project().write('calls.inc', calls.join('\n'))
    const includes = [
      scratch.root,
      join(repository, 'native'),
      join(prefix, 'include'),
      join(CUDA_PREFIX, 'targets', 'x86_64-linux', 'include'),
    ]
    const compile = () =>
      execFileSync(
        'c++',
        [
          '-std=c++17',
          '-fsyntax-only',
          '-w',
          ...includes.map((folder) => `-I${folder}`),
          join(import.meta.dirname, 'check.cc'),
        ],
        { stdio: 'pipe' },
      )
    expect(compile).not.toThrow()
  })

  test('loads, and is asked which variables it knows', async () => {
    const env = {
      LD_LIBRARY_PATH: join(CUDA_PREFIX, 'lib'),
      NCCL_SYMMETRIC_ENABLE: '0',
      NCCL_WIN_ENABLE: '0',
      NCCL_IB_MERGE_NICS: '0',
      NCCL_MNNVL_ENABLE: 'true',
    }
    const { stdout } = await new Project().cli(
      [
        'doctor',
        '--json',
        '--backend=host',
        '--world-size=1',
        `--library=${prefix}`,
        `--built-with=${prefix}`,
      ],
      env,
    )
    const findings = (check) =>
      JSON.parse(stdout).findings.filter((finding) => finding.check.startsWith(check))
    expect(findings('NCCL')).toMatchObject([{ state: 'ok', facts: { version, path: library } }])
    expect(findings(`Built with ${version}`)).toMatchObject([{ state: 'ok' }, { state: 'ok' }])

    const hasWindows = version.localeCompare('2.27', 'en', { numeric: true }) >= 0
    expect(findings('Variables').map(({ text }) => text)).toEqual([
      expect.stringMatching(/^NCCL_MNNVL_ENABLE=true is not a number/),
      expect.stringMatching(
        hasWindows
          ? /^NCCL_SYMMETRIC_ENABLE is not known.*Did you mean NCCL_WIN_ENABLE\?$/
          : /^NCCL_SYMMETRIC_ENABLE is not known/,
      ),
      ...(hasWindows ? [] : [expect.stringMatching(/^NCCL_WIN_ENABLE is not known/)]),
    ])
  })
})
