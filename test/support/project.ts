import { spawn } from 'node:child_process'
import { once } from 'node:events'
import {
  cpSync,
  existsSync,
  mkdirSync,
  mkdtempSync,
  readFileSync,
  rmSync,
  symlinkSync,
  writeFileSync,
} from 'node:fs'
import { tmpdir } from 'node:os'
import { dirname, join, resolve } from 'node:path'
import { faultsLibrary, repository } from './native.ts'

/** Another folder's `node_modules` runs these tests on another Vitest. */
const modules = join(process.env.E2E_VITEST_FROM ?? repository, 'node_modules')

export const backend = process.env.VITEST_NCCL_BACKEND === 'nccl' ? 'nccl' : 'host'

const made = []

export function removeProjects() {
  for (const root of made.splice(0)) rmSync(root, { recursive: true, force: true })
}

let runs = 0

/** A copy of one of test/projects in a temporary folder, with this package linked in. */
export class Project {
  /** `options` and `test` are source text: the argument of nccl(), and Vitest's `test` config. */
  constructor(name, { options = '{}', test = '{}' } = {}) {
    this.root = mkdtempSync(join(tmpdir(), 'nccl-e2e-'))
    made.push(this.root)
    const projects = join(repository, 'test', 'projects')
    if (name) cpSync(resolve(projects, name), this.root, { recursive: true })
    cpSync(join(projects, 'helpers.ts'), this.path('helpers.ts'))
    mkdirSync(this.path('node_modules'))
    symlinkSync(repository, this.path('node_modules/vitest-pool-nccl'))
    for (const module of ['vitest', '@vitest'])
      symlinkSync(join(modules, module), this.path(`node_modules/${module}`))
    this.write('package.json', '{ "type": "module" }')
    if (!existsSync(this.path('vitest.config.ts'))) {
      this.write(
        'vitest.config.ts',
        `import { nccl } from 'vitest-pool-nccl'\nexport default { plugins: [nccl({ backend: '${backend}', ...${options} })], test: ${test} }`,
      )
    }
  }

  path(name) {
    return join(this.root, name)
  }

  read(name) {
    return readFileSync(this.path(name), 'utf8')
  }

  write(name, text) {
    mkdirSync(dirname(this.path(name)), { recursive: true })
    writeFileSync(this.path(name), text)
    return this
  }

  /** Starts Vitest with exactly these arguments. */
  vitest(args, env = {}, options = {}) {
    return this.start([join(modules, 'vitest', 'vitest.mjs'), ...args], env, options)
  }

  cli(args, env = {}) {
    return this.start([join(repository, 'dist/src/frontends/cli/main.js'), ...args], env).done
  }

  start(args, env, { stdin = 'ignore', program = process.execPath, folder = '.' } = {}) {
    const inherited = Object.entries(process.env).filter(
      ([name]) => !/^(VITEST(?!_NCCL_(LIBRARY|SHARING)$)|CI$|GITHUB_|TEST$|FORCE_)/.test(name),
    )
    const child = spawn(program, args, {
      cwd: this.path(folder),
      env: {
        ...Object.fromEntries(inherited),
        NO_COLOR: '1',
        FAULTS: faultsLibrary(),
        VITEST_NCCL_LEASE_DIR: this.path('leases'),
        ...env,
      },
      stdio: [stdin, 'pipe', 'pipe'],
    })
    const output = { stdout: '', stderr: '' }
    for (const stream of ['stdout', 'stderr']) {
      child[stream].setEncoding('utf8').on('data', (text) => {
        output[stream] += text
        child.emit('output')
      })
    }
    const done = once(child, 'close').then(([status]) => ({ status, ...output }))
    const printed = async (pattern) => {
      while (!pattern.test(output.stdout + output.stderr)) {
        const ended = await Promise.race([once(child, 'output').then(() => undefined), done])
        if (ended && !pattern.test(output.stdout + output.stderr))
          throw new Error(`It ended without printing ${pattern}:\n${output.stdout}${output.stderr}`)
      }
      return output
    }
    return { child, done, printed }
  }

  /** Starts `vitest run --pool=nccl` with the recorder. */
  begin(args = [], env = {}, { flag = true } = {}) {
    const recording = this.path(`recording-${runs++}.json`)
    const reporters = [
      '--reporter=default',
      `--reporter=${join(import.meta.dirname, 'recorder.mjs')}`,
    ]
    const started = this.vitest(['run', ...(flag ? ['--pool=nccl'] : []), ...reporters, ...args], {
      RECORDING: recording,
      ...env,
    })
    return { ...started, done: started.done.then((ended) => new Run(ended, recording)) }
  }

  run(...parameters) {
    return this.begin(...parameters).done
  }
}

class Run {
  constructor(ended, recording) {
    const recorded = existsSync(recording)
      ? JSON.parse(readFileSync(recording, 'utf8'))
      : { tests: [], suites: [], events: [], unhandled: [] }
    Object.assign(this, ended, recorded)
    for (const task of [...this.tests, ...this.suites])
      task.messages = task.errors.map(({ message }) => message)
    for (const test of this.tests) {
      test.ranks = test.meta.nccl?.ranks.map(({ state }) => state)
      const heard = this.events.filter(([, id]) => id === test.id).map(([event]) => event)
      if (heard.join() !== 'ready,result')
        throw new Error(
          `'${test.name}' must be reported once, but its events were: ${heard.join()}`,
        )
    }
  }

  #find(tasks, name) {
    const found = tasks.find((task) => task.name === name)
    if (!found) throw new Error(`There is no '${name}' in this run:\n${this.stdout}${this.stderr}`)
    return found
  }

  test(name) {
    return this.#find(this.tests, name)
  }

  suite(name) {
    return this.#find(this.suites, name)
  }

  /** The test that follows this one in its file. */
  after(name) {
    return this.tests[this.tests.indexOf(this.test(name)) + 1]
  }

  get states() {
    return Object.fromEntries(this.tests.map(({ name, state }) => [name, state]))
  }
}
