// Installs the package as a user would. It needs the npm registry, or a warm npm cache.
import { execFile } from 'node:child_process'
import {
  appendFileSync,
  cpSync,
  mkdirSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  rmSync,
  writeFileSync,
} from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { promisify } from 'node:util'
import { afterAll, beforeAll, expect, test } from 'vitest'
import { repository } from '../support/native.ts'
import { canRun, PYTHON_ENV } from '../support/python.ts'
import { copySources, makeGitUrl } from '../support/sources.ts'

const scratch = mkdtempSync(join(tmpdir(), 'nccl-install-'))
afterAll(() => rmSync(scratch, { recursive: true, force: true }))

const inherited = Object.fromEntries(
  Object.entries(process.env).filter(
    ([name]) => !/^(VITEST|npm_(?!config_(registry|cache|userconfig))|NODE_ENV)/.test(name),
  ),
)

function run(cwd, command, args, env = {}) {
  const variables = {
    ...inherited,
    NO_COLOR: '1',
    VITEST_NCCL_CACHE_DIR: join(cwd, 'cache'),
    npm_config_prefer_offline: 'true',
    npm_config_audit: 'false',
    ...env,
  }
  return promisify(execFile)(command, args, { cwd, env: variables }).catch((error) => {
    throw new Error(`${error.message}${error.stdout}`)
  })
}

/** A new project with the README's first two code blocks in it, and this package installed. */
async function projectWith(name, source) {
  const folder = join(scratch, name)
  mkdirSync(folder)
  writeFileSync(join(folder, 'package.json'), '{ "type": "module" }')
  const blocks = [
    ...readFileSync(join(repository, 'README.md'), 'utf8').matchAll(
      /```ts\n(\/\/ (\S+)\n.*?)```/gs,
    ),
  ].slice(0, 2)
  for (const [, code, file] of blocks) writeFileSync(join(folder, file), code)
  const { version } = JSON.parse(
    readFileSync(join(repository, 'node_modules/vitest/package.json'), 'utf8'),
  )
  await run(folder, 'npm', ['install', '--save-dev', `vitest@${version}`, source])
  return folder
}

const runExample = (folder, env) => run(folder, 'npx', ['vitest', 'run', '--pool=nccl'], env)

async function pack() {
  const sources = copySources(join(scratch, 'packed'))
  for (const folder of ['dist', 'build'])
    cpSync(join(repository, folder), join(sources, folder), { recursive: true })
  await run(sources, 'ln', ['-s', join(repository, 'node_modules')])
  await run(sources, 'npm', ['pack', '--pack-destination', scratch])
  return join(
    scratch,
    readdirSync(scratch).find((name) => name.endsWith('.tgz')),
  )
}

let tarball
beforeAll(async () => {
  tarball = await pack()
})

test.runIf(canRun('pytest', 'pytest'))(
  'npx runs a pytest suite from the tarball, in a folder that has nothing else',
  async () => {
    const folder = join(scratch, 'python-only')
    mkdirSync(folder)
    writeFileSync(
      join(folder, 'test_a.py'),
      'import os\ndef test_size():\n    assert os.environ["WORLD_SIZE"] == "2"\n',
    )
    const command = [
      '--yes',
      '--package',
      tarball,
      'vitest-nccl',
      'pytest',
      '--nproc-per-node',
      '2',
    ]
    const { stdout } = await run(folder, 'npx', command, {
      ...PYTHON_ENV,
      PYTHONDONTWRITEBYTECODE: '',
    })
    expect(stdout).toMatch(/= 1 passed in/)
    expect(readdirSync(folder).sort()).toEqual(['.pytest_cache', '.vitest-nccl', 'test_a.py'])

    // Plain `npx vitest-nccl` would fetch a package that is not ours.
    await run(folder, 'npx', command.with(-1, '1'), PYTHON_ENV).catch(() => {})
    const { tests } = JSON.parse(readFileSync(join(folder, '.vitest-nccl/report.json'), 'utf8'))
    expect(tests[0].reproduce).toContain(` npx --package ${tarball} vitest-nccl pytest `)
  },
)

test("a tarball runs the README's example with no build, and explains a build that cannot happen", async () => {
  const folder = await projectWith('from-tarball', tarball)

  const { stdout, stderr } = await runExample(folder)
  expect(stdout).toMatch(/Tests {2}1 passed \(1\)/)
  expect(stderr).not.toContain('Building')
  const installed = join(folder, 'node_modules', 'vitest-pool-nccl')
  expect(
    Object.keys(JSON.parse(readFileSync(join(installed, 'package.json'), 'utf8')).scripts).filter(
      // npm warns of each of these.
      (name) => name.endsWith('install') || name === 'prepare',
    ),
  ).toEqual([])

  appendFileSync(
    join(folder, 'sum.test.ts'),
    "test('types', async ({ world }) => {\n// @ts-expect-error: it may be a non-member\nawait (await world.newGroup([0])).barrier() })\n",
  )
  await run(folder, join(repository, 'node_modules/.bin/tsc'), [
    '--noEmit',
    '--strict',
    '--skipLibCheck',
    '--module',
    'nodenext',
    'sum.test.ts',
    'vitest.config.mts',
  ])

  writeFileSync(join(installed, 'build', `linux-${process.arch}`, 'addon.node'), 'not a library')
  const build = run(
    folder,
    process.execPath,
    [join(installed, 'dist/src/frontends/cli/main.js'), 'build'],
    {
      PATH: folder,
      CXX: '',
    },
  )
  await expect(build).rejects.toThrow(
    /No usable native addon was found:\n.*addon\.node.*a C\+\+17 compiler: looked for c\+\+.*CMake: looked for cmake.*apt-get install/s,
  )
})

test("a git URL runs the README's example, building the addon on first use alone", async () => {
  const folder = await projectWith('from-git', makeGitUrl(join(scratch, 'cloned')))

  const first = await runExample(folder)
  expect(first.stdout).toMatch(/Tests {2}1 passed \(1\)/)
  expect(first.stderr.match(/Building the native addon/g)).toHaveLength(1)
  expect((await runExample(folder)).stderr).not.toContain('Building')
})
