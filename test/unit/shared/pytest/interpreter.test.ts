import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { afterAll, expect, test } from 'vitest'
import { findPython } from '../../../../src/shared/pytest/interpreter.ts'

const root = mkdtempSync(join(tmpdir(), 'nccl-pythons-'))
afterAll(() => rmSync(root, { recursive: true }))
const [active, conda, own] = ['active', 'conda', '.venv'].map((name) => {
  mkdirSync(join(root, name, 'bin'), { recursive: true })
  writeFileSync(join(root, name, 'bin', 'python'), '')
  return join(root, name)
})

test.for([
  ['the option, which may name a prefix', conda, { VIRTUAL_ENV: active }, conda],
  [
    'the active virtual environment',
    undefined,
    { VIRTUAL_ENV: active, CONDA_PREFIX: conda },
    active,
  ],
  ['the active conda environment', undefined, { CONDA_PREFIX: conda }, conda],
  [".venv before conda's base", undefined, { CONDA_PREFIX: conda, CONDA_DEFAULT_ENV: 'base' }, own],
  ['.venv, if the active one is gone', undefined, { VIRTUAL_ENV: join(root, 'gone') }, own],
])('chooses %s', ([, option, env, prefix]) => {
  expect(findPython(option, root, env)).toBe(join(prefix, 'bin', 'python'))
})

test('leaves the rest to the PATH', () => {
  expect(findPython(undefined, active, {})).toBe('python3')
  expect(findPython('python3.12', root, {})).toBe('python3.12')
})
