import { PYTHON } from '../../shared/options/comments.ts'
import {
  findIgnoredComments,
  PER,
  readComment,
  readWorldSizeComment,
  WORLD_SIZE,
} from '../../shared/options/file-comment.ts'
import {
  DEFAULT_GRACE_MS,
  type Per,
  type Settings,
  type WorldSize,
} from '../../shared/options/types.ts'
import type { CollectRequest, WorkerPlace } from '../../shared/protocol/pytest.ts'
import { findMpiexec, findPython } from '../../shared/pytest/interpreter.ts'
import { readTextFile } from '../../shared/text-file.ts'
import { beginsByImporting } from './imports.ts'

/** How pytest is to be run, apart from on which ranks. */
export interface PytestPlan
  extends Pick<CollectRequest, 'args' | 'script' | 'terminal' | 'per' | 'earlierSessions'> {
  /** The folder that it runs in. */
  root: string
  /** The interpreter and its flags. */
  python: string[]
  /** The user's limit for a case with no timeout mark, if they set one. 0 means none. */
  timeoutMs: number | undefined
  graceMs: number
  /** For a fork server to import. None if forking is off, or the suite does not begin by importing one. */
  preload: string[]
  /** The launcher of the ranks' MPI world, if they are to form one. */
  mpiexec: string[] | undefined
  /** Nothing, unless workers were asked for. */
  worker?: WorkerPlace & { variables: NodeJS.ProcessEnv }
}

/** How a file with no comment of its own runs. */
export function defaultPer({ pytest }: Settings): Per {
  return pytest.per ?? (pytest.mpi ? 'rank' : 'node')
}

/** `paths` are the files and folders in which the tests most likely are. */
export function planPytest(
  settings: Settings,
  {
    root,
    paths,
    per,
    python,
  }: Pick<PytestPlan, 'root' | 'per'> & { paths: string[]; python?: string[] },
): PytestPlan {
  const { pytest, fork = true } = settings
  const preload = ['torch', ...settings.preload]
  const interpreter = python?.[0] ?? findPython(settings.python, root, process.env)
  const usesMpi = pytest.mpi && per === 'rank'
  return {
    root,
    per,
    python: python ?? [interpreter],
    args: pytest.args ?? [],
    script: null,
    terminal: null,
    earlierSessions: 0,
    timeoutMs: undefined,
    graceMs: pytest.grace ?? DEFAULT_GRACE_MS,
    // A fork may have to start afresh, and MPI cannot be started twice.
    preload: fork && !usesMpi && beginsByImporting(preload, paths, root) ? preload : [],
    mpiexec: usesMpi ? (pytest.mpiexec ?? findMpiexec(interpreter)) : undefined,
  }
}

/** What a file's comments ask for. It throws if one of them is wrong. */
export function readWorldComments(file: string): {
  per: Per | undefined
  size: WorldSize | undefined
  warnings: string[]
} {
  const source = file.endsWith('.py') ? readTextFile(file) : ''
  // Most files have none, and a suite may have thousands.
  if (!/nccl/i.test(source)) return { per: undefined, size: undefined, warnings: [] }
  return {
    per: readComment(source, PER, PYTHON),
    size: readWorldSizeComment(source, PYTHON),
    warnings: findIgnoredComments(source, [WORLD_SIZE, PER], PYTHON).map(
      ({ line, warning }) => `${line}: ${warning}`,
    ),
  }
}
