import { homedir } from 'node:os'
import { describe, expect, test } from 'vitest'
import { readWorldSizeComment } from '../../../../src/shared/options/file-comment.ts'
import { resolveSettings } from '../../../../src/shared/options/resolve.ts'

const resolve = (options, env = {}) => resolveSettings(options, env, '/project')

test('the defaults', () => {
  expect(resolve(undefined)).toMatchObject({
    worldSize: 2,
    backend: 'nccl',
    sharing: 'network',
    checkCalls: true,
    library: undefined,
  })
})

test.for([
  ['VITEST_NCCL_WORLD_SIZE', ' 4\r\n', { worldSize: 4 }],
  ['VITEST_NCCL_WORLD_SIZE', '\uFEFF"GPUs"', { worldSize: 'gpus' }],
  ['VITEST_NCCL_WORLD_SIZE', ' "" ', { worldSize: 3 }],
  ['VITEST_NCCL_BACKEND', "' Host '", { backend: 'host' }],
  ['VITEST_NCCL_SHARING', '“P2P”', { sharing: 'p2p' }],
  ['VITEST_NCCL_CHECK_CALLS', 'FALSE', { checkCalls: false }],
  ['VITEST_NCCL_START_TIMEOUT', '30_000', { startTimeout: 30_000 }],
  ['VITEST_NCCL_DEBUG_RANK', '0', { debugRank: 0 }],
  ['VITEST_NCCL_LIBRARY', '"~/My NCCL"', { library: `${homedir()}/My NCCL` }],
])('%s=%j is read as typed', ([name, text, expected]) => {
  expect(resolve({ worldSize: 3 }, { [name]: text })).toMatchObject(expected)
})

test.for([
  [
    {},
    { VITEST_NCCL_WORLD_SIZE: '0' },
    'VITEST_NCCL_WORLD_SIZE must be a whole number from 1 to 256, but is 0.',
  ],
  [{}, { VITEST_NCCL_WORLD_SIZE: '2 4' }, "or 'gpus', but is '2 4'"],
  [{}, { VITEST_NCCL_START_TIMEOUT: '30.000' }, "must be a number, but is '30.000'"],
  [{}, { VITEST_NCCL_BACKEND: 'ncl' }, "Did you mean 'nccl'?"],
  [{}, { VITEST_NCCL_WRAP: "gdb 'run" }, 'quote that is not closed'],
  [
    { worldSize: 1.5 },
    { VITEST_NCCL_WORLD_SIZE: '2' },
    'The option worldSize must be a whole number',
  ],
  [{ env: { RANK: '0' } }, {}, 'cannot set RANK'],
  [{ env: { A: true } }, {}, 'must be a string or a number'],
  [4, {}, 'takes its options as an object'],
])('%j with %j is refused', ([options, env, message]) => {
  expect(() => resolve(options, env)).toThrow(message)
})

test("an option's path counts from the project, and a command is split without a shell", () => {
  expect(resolve({ library: 'nccl' }).library).toBe('/project/nccl')
  expect(
    resolve({}, { VITEST_NCCL_WRAP: `gdb -ex 'b main' --x="a b" $HOME a\\ b` }).wrap(0),
  ).toEqual(['gdb', '-ex', 'b main', '--x=a b', '$HOME', 'a b'])
})

describe('the world-size comment', () => {
  test.for([
    '// @nccl-world-size 4',
    '\uFEFF//@NCCL-WORLD-SIZE\t4  \r\nimport x',
    '/* @nccl-world-size: 4 */',
    '/** @nccl-world-size 4*/',
    '/**\r\n * Rings.\r\n * @nccl_world_size = "4"\r\n */',
    "import x\n\n  // @nccl-world-size '4' (one for each corner)",
    '// @nccl-world-size\u00A04.\r// more',
    '// @nccl-world-size 4\n// @nccl-world-size 4',
  ])('%j means 4', (source) => expect(readWorldSizeComment(source)).toBe(4))

  test('a mention in code does not count', () => {
    expect(readWorldSizeComment("const text = '// @nccl-world-size 4'")).toBeUndefined()
  })

  test.for([
    '// @nccl-world-size',
    '// @nccl-world-size four',
    '// @nccl-world-size 2,4',
    '// @nccl-world-size 300',
    '// @nccl-world-size 2\n// @nccl-world-size 4',
  ])('%j is refused', (source) =>
    expect(() => readWorldSizeComment(source)).toThrow('@nccl-world-size'),
  )
})
