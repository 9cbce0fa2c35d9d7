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
import type { CollectRequest } from '../../shared/protocol/pytest.ts'
import { findPython } from '../../shared/pytest/interpreter.ts'
import { readTextFile } from '../../shared/text-file.ts'
import { beginsByImporting } from './imports.ts'

/** How pytest is to be run, apart from on which ranks. */
export interface PytestPlan extends Pick<CollectRequest, 'args' | 'script' | 'terminal' | 'per'> {
  /** The folder that it runs in. */
  root: string
  /** The interpreter and its flags. */
  python: string[]
  /** The user's limit for a case with no timeout mark, if they set one. 0 means none. */
  timeoutMs: number | undefined
  graceMs: number
  /** For a fork server to import. None if forking is off, or the suite does not begin by importing one. */
  preload: string[]
}

/** `paths` are the files and folders in which the tests most likely are. */
export function planPytest(settings: Settings, root: string, paths: string[]): PytestPlan {
  const { python, pytest, fork = true } = settings
  const preload = ['torch', ...settings.preload]
  return {
    root,
    per: pytest.per ?? 'node',
    python: [findPython(python, root, process.env)],
    args: pytest.args ?? [],
    script: null,
    terminal: null,
    timeoutMs: undefined,
    graceMs: pytest.grace ?? DEFAULT_GRACE_MS,
    preload: fork && beginsByImporting(preload, paths, root) ? preload : [],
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
