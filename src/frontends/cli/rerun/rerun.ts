import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { existsSync, mkdirSync, rmSync, writeFileSync } from 'node:fs'
import { dirname, join, resolve } from 'node:path'
import { identify } from '../../../engine/report/digest.ts'
import { readReport } from '../../../engine/report/read.ts'
import {
  commandArguments,
  namePattern,
  type Target,
  vitestArguments,
} from '../../../engine/report/reproduce.ts'
import type { Report } from '../../../engine/report/types.ts'
import { type Overrides, OVERRIDES_VARIABLE } from '../../../shared/options/overrides.ts'
import { readVariables } from '../../../shared/options/resolve.ts'
import { DEFAULT_OUTPUT_DIR } from '../../../shared/options/types.ts'
import { compiledFile } from '../../../shared/package.ts'
import { Tail } from '../../../shared/process/lines.ts'
import { vitestCommand } from '../checkout.ts'
import type { Batch, FailedTask } from './batches.ts'

/** Linux takes no argument over 128 KiB. Past this, the whole files run. */
const LONGEST_PATTERN = 50_000
/** pytest gets a word for each test, and Linux takes 2 MiB of those by default. */
const LONGEST_COMMAND = 500_000
const SIGNALS = ['SIGINT', 'SIGTERM', 'SIGHUP'] as const

export interface Rerun extends Batch {
  projectRoot: string
  overrides: Overrides
  /** Under outputDir, so that the report that is being read stays. */
  folder: string
  runsWholeFiles: boolean
  /** Tests to run before the failures. */
  earlier?: Target[] | undefined
  /** Otherwise its output is kept back. */
  hasTerminal: boolean
  env?: NodeJS.ProcessEnv
}

export interface RerunResult {
  status: number
  report: Report | undefined
  /** The end of what it wrote to standard error, if that was kept back. */
  lastOutput: string
}

/** Whether a failure came back. Anything but a pass or a like failure is given as a reason. */
export type Recurrence = 'pass' | 'fail' | { unclear: string }

function makeOutputDir(folder: string): string {
  const parent = readVariables(process.env).outputDir ?? resolve(DEFAULT_OUTPUT_DIR)
  const path = join(parent, folder)
  if (!existsSync(parent)) {
    mkdirSync(parent, { recursive: true })
    writeFileSync(join(parent, '.gitignore'), '*\n')
  }
  mkdirSync(dirname(path), { recursive: true })
  rmSync(join(path, 'report.json'), { force: true })
  return path
}

/** The script that runs a batch, and its arguments. */
function commandFor(request: Rerun): string[] {
  const { world, projectRoot, earlier = [] } = request
  const failures = [...earlier, ...request.failures]
  const pattern = [...new Set(failures.map(namePattern))].join('|')
  const isWhole =
    request.runsWholeFiles ||
    pattern.length > (world.setup.command ? LONGEST_COMMAND : LONGEST_PATTERN) ||
    failures.some(({ name }) => name === '')
  const files = [...new Set(failures.map(({ file }) => file))]
  if (world.setup.command) {
    const targets = isWhole ? files : failures.map(({ file, nodeId }) => nodeId ?? file)
    const { cluster, ...command } = world.setup.command
    const isInJob = Boolean(process.env.SLURM_JOB_ID)
    // pytest's ini file may name the cluster too.
    const pytest = cluster && !isInJob ? { python: null, args: ['-onccl_cluster='] } : undefined
    const setup = { ...world.setup, pytest, command: isInJob ? world.setup.command : command }
    return [
      compiledFile('src/frontends/cli/main.js'),
      ...commandArguments({ ...world, setup }, targets),
    ]
  }
  const setup = { ...world.setup, projectRoot: resolve(projectRoot) }
  return [
    vitestCommand(setup.root),
    ...vitestArguments({ ...world, setup }, files, isWhole ? undefined : pattern),
    '--reporter=default',
    '--coverage.enabled=false',
    '--bail=0',
    '--retry=0',
  ]
}

/** Tests must share their processes to affect each other. */
function onOneWorker({ world, overrides }: Rerun): Overrides {
  if (!world.workers) return overrides
  const { options } = overrides
  return { ...overrides, options: { ...options, pytest: { ...options.pytest, workers: 1 } } }
}

/** Runs a batch again. Nothing from the report passes through a shell. */
export async function rerun(request: Rerun): Promise<RerunResult> {
  const { world, hasTerminal } = request
  const outputDir = makeOutputDir(request.folder)
  const { GITHUB_STEP_SUMMARY: _, ...inherited } = process.env
  const child = spawn(process.execPath, commandFor(request), {
    stdio: hasTerminal ? 'inherit' : ['ignore', 'ignore', 'pipe'],
    env: {
      ...inherited,
      ...request.env,
      VITEST_NCCL_LANE: world.setup.lane ?? '',
      VITEST_NCCL_OUTPUT_DIR: outputDir,
      [OVERRIDES_VARIABLE]: JSON.stringify(
        request.earlier ? onOneWorker(request) : request.overrides,
      ),
    },
  })
  const tail = new Tail()
  child.stderr?.setEncoding('utf8').on('data', (text: string) => {
    tail.add(text)
    for (const wait of text.match(/^\[nccl\] .* is waiting for .*$/gm) ?? []) console.error(wait)
  })
  const passOn = (signal: NodeJS.Signals): void => {
    child.once('close', () => process.exit(130)).kill(signal)
  }
  for (const signal of SIGNALS) process.on(signal, passOn)
  const [status] = (await once(child, 'close')) as [number | null]
  for (const signal of SIGNALS) process.off(signal, passOn)
  const report = existsSync(join(outputDir, 'report.json')) ? readReport(outputDir) : undefined
  return { status: status ?? 1, report, lastOutput: tail.lines.join('\n') }
}

export function findRecurrence(
  failure: FailedTask,
  { report, lastOutput }: RerunResult,
): Recurrence {
  if (!report?.worlds.length)
    return { unclear: `it did not run${lastOutput && `:\n${lastOutput}`}` }
  const isSame = (entry: Pick<FailedTask, 'project' | 'file' | 'name'>): boolean =>
    identify(entry) === identify(failure)
  const tests = report.tests.filter(isSame)
  const inFile = [...report.errors, ...report.tests.filter(({ state }) => state === 'fail')].filter(
    ({ file }) => file === failure.file,
  )
  const again = inFile.find(isSame)
  // A world that cannot start here says nothing of a test that failed on one that could.
  if (again && (again.cause?.kind !== 'setup' || failure.cause?.kind === 'setup')) return 'fail'
  const hasPassed = failure.isTest
    ? tests.some(({ state }) => state === 'pass')
    : report.tests.some(({ file, state }) => file === failure.file && state !== 'skip')
  if (!again && hasPassed) return 'pass'
  const reason =
    (again ?? inFile[0])?.errors[0]?.message ?? tests[0]?.note ?? report.notRun.find(isSame)?.reason
  return {
    unclear: `it did not run: ${reason ?? (tests.length > 0 ? 'it was skipped' : 'this checkout has no such test')}`,
  }
}
