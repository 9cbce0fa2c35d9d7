// Runs pytest with the plugin, as a Python team does.

import { existsSync } from 'node:fs'
import { dirname, join } from 'node:path'
import { readReport } from '../../src/engine/report/read.ts'
import { repository } from './native.ts'
import { bareProject, PYTHON_ENV, python } from './python.ts'

export const ENV = {
  ...PYTHON_ENV,
  PYTHONPATH: join(repository, 'python'),
  PATH: `${dirname(process.execPath)}:${process.env.PATH}`,
  COLUMNS: '200',
}
const HEAD = 'import logging, os, sys, time, pytest\nRANK = int(os.environ.get("RANK", -1))\n'

/** Each Python file gets two lines before its own. */
export function suite(files) {
  const project = bareProject(undefined)
  for (const [name, text] of Object.entries(files))
    project.write(name, name.endsWith('.py') ? `${HEAD}${text}` : text)
  return project
}

/** With no `flags`, it runs on two ranks. */
export function start(
  project,
  args = [],
  env = {},
  { program = python, flags = ['--nccl-ranks=2'] } = {},
) {
  const command = ['-m', 'pytest', '-p', 'pytest_nccl', ...flags, ...args]
  return project.start(command, { ...ENV, ...env }, { program })
}

export async function run(project, ...parameters) {
  const ended = await start(project, ...parameters).done
  const folder = project.path('.vitest-nccl')
  const report = existsSync(folder) ? readReport(folder) : undefined
  const tests = Object.fromEntries(report?.tests.map((each) => [each.name, each]) ?? [])
  const states = Object.fromEntries(report?.tests.map(({ name, state }) => [name, state]) ?? [])
  return { ...ended, report, tests, states }
}
