import { execFile } from 'node:child_process'
import { promisify } from 'node:util'

const GIT_TIMEOUT_MS = 3000

/** The commit checked out in this folder, and whether tracked files differ from it. */
export async function findCommit(
  folder: string,
): Promise<{ sha: string; isDirty: boolean } | null> {
  try {
    const { stdout } = await promisify(execFile)(
      'git',
      [
        '--no-optional-locks',
        'status',
        '--porcelain=v2',
        '--branch',
        '--untracked-files=no',
        '--no-ahead-behind',
      ],
      { cwd: folder, timeout: GIT_TIMEOUT_MS, maxBuffer: 1 << 26 },
    )
    const sha = /^# branch\.oid ([0-9a-f]+)$/m.exec(stdout)?.[1]
    return sha ? { sha, isDirty: /^[12u] /m.test(stdout) } : null
  } catch {
    return null
  }
}
