// stage.mjs FOLDER: gathers there what the wheel carries besides its plugin, and prints its platform tag.
// The folder is laid out as the npm package is, so that the engine finds its files in the same way.

import { execFileSync } from 'node:child_process'
import { cpSync, existsSync, readdirSync, readFileSync, realpathSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { checkNode, checkPortable, MACHINES } from './binaries.mjs'
import { findNodeLicence, joinLicences } from './licences.mjs'

const root = join(import.meta.dirname, '../..')
/** Each runs as a process or a thread of its own. */
const ENTRIES = [
  'frontends/cli/main',
  'frontends/pytest/main',
  'shared/following/worker',
  'shared/machine/main',
]
/** tinypool starts its threads from files of its own, so it stays a package. */
const TINYPOOL = 'node_modules/tinypool'
/** Their code is compiled into the addon. */
const IN_ADDON = ['node_modules/node-addon-api', 'node_modules/node-api-headers']

function run(program, ...args) {
  execFileSync(program, args, { cwd: root, stdio: ['ignore', process.stderr, process.stderr] })
}

function copy(folder, path, filter) {
  cpSync(join(root, path), join(folder, path), { recursive: true, filter })
}

/** Resolves to the folders of the packages that went into it. */
async function bundle(folder, entry) {
  const { build } = await import('rolldown')
  const { output } = await build({
    cwd: root,
    platform: 'node',
    input: entry,
    external: ['tinypool'],
    output: { file: join(folder, entry), codeSplitting: false },
  })
  const modules = output.flatMap((chunk) => chunk.moduleIds ?? [])
  return modules.flatMap((id) => /^.*\/node_modules\/(@[^/]+\/)?[^/]+/.exec(id)?.[0] ?? [])
}

async function stage(folder) {
  const { PYTEST_NCCL_PORTABLE: portable, PYTEST_NCCL_NODE: chosen } = process.env
  const arch = portable || process.arch
  const node = chosen || process.execPath
  const binaries = `build/linux-${arch}`
  checkNode(node, arch)
  const nodeLicence = findNodeLicence(realpathSync(node))

  if (!existsSync(join(root, 'node_modules/.bin/tsc'))) run('npm', 'ci', '--include=dev')
  if (portable) run('npx', 'tsc')
  else run('npm', 'run', 'build')
  const built = readdirSync(join(root, binaries)).filter((name) => !name.endsWith('.sha256'))
  if (portable) checkPortable([node, ...built.map((name) => join(root, binaries, name))], arch)

  const packages = (
    await Promise.all(ENTRIES.map((name) => bundle(folder, `dist/src/${name}.js`)))
  ).flat()
  for (const name of built) copy(folder, join(binaries, name))
  copy(folder, 'dist/src/engine/report/html/viewer.js')
  copy(folder, 'docs/report.schema.json')
  copy(folder, 'python', (path) => !/__pycache__|\.pyi$/.test(path))
  copy(folder, TINYPOOL, (path) => !/\.(d\.ts|md)$/.test(path))
  cpSync(realpathSync(node), join(folder, 'bin/node'))
  const { name, version, type } = JSON.parse(readFileSync(join(root, 'package.json'), 'utf8'))
  writeFileSync(join(folder, 'package.json'), JSON.stringify({ name, version, type }))
  const others = [TINYPOOL, ...IN_ADDON].map((path) => join(root, path))
  writeFileSync(join(folder, 'LICENSES.txt'), joinLicences(nodeLicence, [...packages, ...others]))
  console.log(`${portable ? 'manylinux_2_28' : 'linux'}_${MACHINES[arch].tag}`)
}

await stage(process.argv[2]).catch((error) => {
  console.error(error.message)
  process.exitCode = 1
})
