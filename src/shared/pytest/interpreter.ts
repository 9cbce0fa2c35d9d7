import { existsSync } from 'node:fs'
import { dirname, isAbsolute, join } from 'node:path'
import { pythonScript, wheelPython } from '../package.ts'
import { compareVersions } from '../protocol/facts.ts'
import type { PythonVersions } from '../protocol/pytest.ts'

// Which Python runs pytest files, and whether it will do.

export const RUN_PYTEST = pythonScript('run_pytest.py')

const OLDEST_PYTHON = '3.9'
const OLDEST_PYTEST = '7.0'

export const CHOOSE_PYTHON = 'Name another with the python option or VITEST_NCCL_PYTHON.'

/** The option, or else the wheel's, the active environment's, the project's `.venv`'s, or the one on the PATH. */
export function findPython(
  option: string | undefined,
  root: string,
  env: NodeJS.ProcessEnv,
): string {
  const inPrefix = (prefix: string | undefined): string | undefined => {
    const path = prefix && join(prefix, 'bin', 'python')
    return path && existsSync(path) ? path : undefined
  }
  if (option) return (isAbsolute(option) && inPrefix(option)) || option
  // Conda's base is active in every shell, and is nobody's choice for a project that has its own.
  const isBase = env.CONDA_DEFAULT_ENV === 'base'
  const [conda, own] = [env.CONDA_PREFIX, join(root, '.venv')]
  return (
    wheelPython(env) ??
    [env.VIRTUAL_ENV, ...(isBase ? [own, conda] : [conda, own])].map(inPrefix).find(Boolean) ??
    'python3'
  )
}

/** The one beside the interpreter belongs to the MPI that its mpi4py loads. */
export function findMpiexec(python: string): string[] {
  const beside = join(dirname(python), 'mpiexec')
  return [isAbsolute(python) && existsSync(beside) ? beside : 'mpiexec']
}

/** Why pytest files cannot run on it, with the cure. */
export function findObstacle({
  path,
  version,
  pytestVersion,
  pytestError,
}: PythonVersions): string | undefined {
  if (compareVersions(version, OLDEST_PYTHON) < 0)
    return `${path} is Python ${version}, and pytest files need ${OLDEST_PYTHON} or later. ${CHOOSE_PYTHON}`
  const cure = `Run \`${path} -m pip install --upgrade pytest\`. ${CHOOSE_PYTHON.replace('Name', 'Or name')}`
  if (pytestError)
    return `${path} cannot import pytest: ${pytestError.name}: ${pytestError.message}\n${cure}`
  return compareVersions(pytestVersion?.split('.')[0] ?? '0', OLDEST_PYTEST) < 0
    ? `${path} has pytest ${pytestVersion}, and pytest files need ${OLDEST_PYTEST} or later.\n${cure}`
    : undefined
}

export function describeUnrunnable(reason: string): string {
  return `Python could not be run: ${reason}\n${CHOOSE_PYTHON}`
}
