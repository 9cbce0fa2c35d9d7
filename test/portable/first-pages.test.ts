// Follows the README and the two first pages as a new user would, with the wheel and the tarball that CI has packed.

import { execFileSync, spawnSync } from 'node:child_process'
import { readFileSync } from 'node:fs'
import { dirname, join } from 'node:path'
import { expect, test } from 'vitest'
import { escapeRegExp } from '../../src/shared/text.ts'
import { repository } from '../support/native.ts'
import { bareProject } from '../support/python.ts'
import { TOOLS } from './old-userland.ts'

const read = (page) => readFileSync(join(repository, page), 'utf8')
const blocksOf = (page) =>
  [...read(page).matchAll(/^```(\w*)\n(.*?)^```/gms)].map(([, kind, text]) => ({ kind, text }))

function makeProject() {
  const project = bareProject().write('package.json', '{}')
  const venv = ['-m', 'venv', '--system-site-packages', project.path('env')]
  execFileSync(join(TOOLS, 'pytorch-new/bin/python'), venv)
  // pip would have made this script, had pytest been installed into the environment itself.
  execFileSync('cp', [join(TOOLS, 'pytorch-new/bin/pytest'), project.path('env/bin')])
  project.write(
    'env/bin/pytest',
    project.read('env/bin/pytest').replace(/^#!.*/, `#!${project.path('env/bin/python')}`),
  )
  return project
}

/** The page gives the releases of Vitest no number, so this takes the one that the repository has. */
function run(project, command) {
  const { version } = JSON.parse(read('node_modules/vitest/package.json'))
  const line = command
    .replace('path/to', dirname(process.env.WHEEL))
    .replace('--save-dev vitest ', `--save-dev vitest@${version} `)
  const inherited = Object.entries(process.env).filter(
    ([name]) => !/^(VITEST|npm_(?!config_(registry|cache|userconfig))|NODE_ENV|TEST$)/.test(name),
  )
  const env = {
    ...Object.fromEntries(inherited),
    PATH: `${project.path('env/bin')}:${process.env.PATH}`,
    CUDA_VISIBLE_DEVICES: '',
    NO_COLOR: '1',
    COLUMNS: '80',
    PIP_NO_INDEX: '1',
    npm_config_prefer_offline: 'true',
    npm_config_audit: 'false',
  }
  return spawnSync('bash', ['-ec', `exec 2>&1\n${line}`], {
    cwd: project.root,
    env,
    encoding: 'utf8',
  })
}

/** Writes a page's files, runs its commands, and checks the output that it shows. Returns their exit statuses. */
function follow(project, blocks) {
  for (const { text } of blocks) {
    const name = /^(?:#|\/\/) (\S+\.\w+)\n/.exec(text)?.[1]
    if (name) project.write(name, text)
  }
  return blocks.flatMap(({ kind, text }) => {
    if (kind === 'sh' && !text.startsWith('# In a clone')) {
      const { status, stdout } = run(project, text)
      expect(status, stdout).toBe(0)
    }
    if (kind !== 'console') return []
    const [command, ...shown] = text.trim().split('\n')
    const { status, stdout } = run(project, command.slice('$ '.length))
    for (const line of shown)
      expect(stdout).toMatch(new RegExp(line.split('…').map(escapeRegExp).join('.*')))
    return status
  })
}

test.for(['docs/start-pytest.md', 'docs/start-vitest.md'])(
  '%s leads to a pass and to a failure',
  (page) => {
    expect(follow(makeProject(), blocksOf(page))).toEqual([0, 1])
  },
)

test("the README's commands pass", () => {
  const project = makeProject().write('tests/test_a.py', 'def test_a(): pass')
  follow(project, blocksOf('README.md'))
  expect(project.read('.vitest-nccl/report.json')).toContain('all-reduce sums')
})
