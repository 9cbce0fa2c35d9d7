// CUDA_PREFIX and CUDA_13_PREFIX are conda environments with the headers of CUDA 12 and 13.
import { spawnSync } from 'node:child_process'
import { readFileSync } from 'node:fs'
import { join } from 'node:path'
import { expect, test } from 'vitest'
import { repository } from '../support/native.ts'
import { Project } from '../support/project.ts'

const { CUDA_PREFIX, CUDA_13_PREFIX } = process.env
if (!CUDA_PREFIX || !CUDA_13_PREFIX)
  throw new Error('Set CUDA_PREFIX and CUDA_13_PREFIX, as .ci/run does.')

const source = readFileSync(join(repository, 'native/virtual_gpus/calls.cc'), 'utf8')
const declarations = Array.from(
  source.matchAll(/^EXPORTED int (cu\w+)(\([^)]*\))/gm),
  ([, name, parameters]) => ({ name, parameters }),
)

// That name is gone from CUDA 13, whose programs call the plain one.
test.for([
  [12, CUDA_PREFIX, []],
  [13, CUDA_13_PREFIX, ['cudaGetDeviceProperties_v2']],
])('the virtual GPUs declare what CUDA %i does', ([major, prefix, absent]) => {
  expect(declarations.length).toBeGreaterThan(35)
  const scratch = new Project()
    .write('types.inc', /^constexpr int kNoDevice.*?(?=^using Lookup)/ms.exec(source)[0])
    .write(
      'calls.inc',
      declarations
        .filter(({ name }) => !absent.includes(name))
        .map(({ name, parameters }) => `CALL(${name}, ${parameters});`)
        .join('\n'),
    )
  const { status, stderr } = spawnSync(
    'c++',
    [
      '-std=c++17',
      '-fsyntax-only',
      '-w',
      `-DMAJOR=${major}`,
      `-I${scratch.root}`,
      `-I${join(prefix, 'targets/x86_64-linux/include')}`,
      join(import.meta.dirname, 'virtual-gpus.cc'),
    ],
    { encoding: 'utf8' },
  )
  expect([status, stderr]).toEqual([0, ''])
})
