import { execFileSync } from 'node:child_process'
import { cpSync, existsSync } from 'node:fs'
import { join } from 'node:path'
import { repository } from './native.ts'

/** Copies there what a clone would hold, with any uncommitted changes. */
export function copySources(folder) {
  const files = execFileSync(
    'git',
    ['ls-files', '-z', '--cached', '--others', '--exclude-standard'],
    { cwd: repository, encoding: 'utf8' },
  )
  for (const file of files.split('\0').filter((each) => each && existsSync(join(repository, each))))
    cpSync(join(repository, file), join(folder, file))
  return folder
}

/** Makes a repository of those sources there. */
export function makeGitUrl(folder) {
  copySources(folder)
  const commit = '-c user.name=test -c user.email=test@example.com commit -m sources'
  for (const args of ['init', 'add .', commit])
    execFileSync('git', args.split(' '), { cwd: folder, stdio: 'pipe' })
  return `git+file://${folder}`
}
