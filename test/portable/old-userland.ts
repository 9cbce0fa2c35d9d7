import { spawnSync } from 'node:child_process'
import { join } from 'node:path'

/** The folder of .ci/run's prefixes. */
export const { TOOLS } = process.env
if (!TOOLS) throw new Error('Set TOOLS, as .ci/run does.')

/** Runs a command in this project on glibc 2.28, with the programs of one of those prefixes. */
export function onOldUserland(prefix, project, words) {
  const script = join(import.meta.dirname, 'on-old-userland')
  const sysroot = join(TOOLS, 'toolchains/x86_64-conda-linux-gnu/sysroot')
  const args = ['--mount', script, sysroot, join(TOOLS, prefix), project.root, ...words]
  return spawnSync('unshare', args, { encoding: 'utf8' })
}
