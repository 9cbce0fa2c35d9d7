import { resolve } from 'node:path'
import { binariesIn, hashSources } from '../../shared/addon/binaries.ts'
import { buildBinaries } from '../../shared/addon/build.ts'
import { ensureBinaries, ensurePackagedBinaries } from '../../shared/addon/ensure.ts'
import { type Command, textOf } from './command.ts'

export const build: Command = {
  summary: 'Build the native addon now, if no usable one is there',
  help: `Usage: vitest-nccl build [--in-package | --into folder] [--json]

Checks that the addon loads, and builds it if it does not. The pool does the same on first use.
A build needs a C++17 compiler, CMake, and make or Ninja. It needs no CUDA toolkit.

  --in-package  Build into the package's own folder, and not the cache (VITEST_NCCL_CACHE_DIR)
  --into folder Always build, into this folder, and load nothing. CXX may be a cross-compiler
  --json        Print the paths as JSON`,
  options: {
    'in-package': { type: 'boolean' },
    into: { type: 'string' },
    json: { type: 'boolean' },
  },
  async run({ values }) {
    const ensure = values['in-package'] ? ensurePackagedBinaries : ensureBinaries
    const folder = textOf(values.into)
    if (folder) await buildBinaries(resolve(folder), hashSources())
    const binaries = folder
      ? binariesIn(resolve(folder))
      : await ensure((message) => console.error(message))
    // Scripts read these keys.
    const paths = { addon: binaries.addon, keeper: binaries.reaper, witness: binaries.libraryProbe }
    console.log(values.json ? JSON.stringify(paths) : `The addon is ready: ${binaries.addon}`)
    return 0
  },
}
