import { mkdirSync, mkdtempSync, rmSync, symlinkSync, writeFileSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { afterAll, expect, test } from 'vitest'
import { ownCommand } from '../../../src/shared/own-command.ts'
import { repository } from '../../support/native.ts'

const SCRIPT = join(repository, 'dist/src/frontends/cli/main.js')
const root = mkdtempSync(join(tmpdir(), 'nccl-command-'))
afterAll(() => rmSync(root, { recursive: true }))

function install(folder, isOurs = true) {
  const path = join(root, folder)
  mkdirSync(path, { recursive: true })
  if (isOurs) symlinkSync(SCRIPT, join(path, 'vitest-nccl'))
  else writeFileSync(join(path, 'vitest-nccl'), '')
  return path
}

test('is plain npx below a project that has this copy', () => {
  install('project/node_modules/.bin')
  expect(ownCommand({}, join(root, 'project/tests'))).toEqual(['npx', 'vitest-nccl'])
})

test('names the package that npx was given', () => {
  const env = {
    npm_command: 'exec',
    npm_config_package: 'x.tgz',
    PATH: install('_npx/node_modules/.bin'),
  }
  expect(ownCommand(env, root)).toEqual(['npx', '--package', 'x.tgz', 'vitest-nccl'])
})

test('is the bare name where that is on the PATH', () => {
  expect(ownCommand({ PATH: install('bin') }, root)).toEqual(['vitest-nccl'])
})

test('is the script itself where the name would mean another copy, or none', () => {
  install('other/node_modules/.bin', false)
  const PATH = install('cache/node_modules/.bin')
  expect(ownCommand({ PATH }, join(root, 'other'))).toEqual(['node', SCRIPT])
})
