import { spawnSync } from 'node:child_process'
import { rmSync } from 'node:fs'
import { backend, Project } from './project.ts'

/** PYTORCH_PYTHON names an interpreter that has PyTorch and pytest, if python3 has not. */
export const python = process.env.PYTORCH_PYTHON ?? 'python3'

export const has = (...modules) =>
  spawnSync(python, [
    '-c',
    `import importlib.util as u; assert all(map(u.find_spec, ${JSON.stringify(modules)}))`,
  ]).status === 0

/** Whether tests that need these can run. It says so if they cannot, and fails if they were asked for. */
export function canRun(what, ...modules) {
  if (has(...modules)) return true
  if (process.env.PYTORCH_PYTHON) throw new Error(`${python} must have ${what}.`)
  console.warn(
    `${what} was not found, so the tests that launch it are left out. PYTORCH_PYTHON can name an interpreter that has it.`,
  )
  return false
}

/** For a run of pytest files. A machine's own plugins would only slow it down. */
export const PYTHON_ENV = {
  VITEST_NCCL_PYTHON: python,
  VITEST_NCCL_BACKEND: backend,
  PYTEST_DISABLE_PLUGIN_AUTOLOAD: '1',
}

/** A project whose config includes its pytest files, to run on every rank. */
export function pytestProject(name, { pytest = '', options = '', test = '' } = {}) {
  return new Project(name, {
    options: `{ python: ${JSON.stringify(python)}, env: { PYTEST_DISABLE_PLUGIN_AUTOLOAD: 1 }, pytest: { per: 'rank', ${pytest} }, ${options} }`,
    test: `{ include: ['**/test_*.py', '*.test.ts'], ${test} }`,
  })
}

/** A folder with these files, and none of Node's. */
export function bareProject(name) {
  const project = new Project(name)
  for (const file of ['package.json', 'vitest.config.ts', 'helpers.ts', 'node_modules'])
    rmSync(project.path(file), { recursive: true })
  return project
}
