// Removes each synchronisation from FSDP2 in turn, and prints which of them a run notices.

import { mkdtempSync, readFileSync, rmSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { time } from './processes.ts'
import { PYTHON } from './stage.ts'

const PLAIN_RUNS = 3
const SCHEDULES = Number(process.env.BENCH_SCHEDULES ?? 10)
const repository = join(import.meta.dirname, '../..')
const folder = mkdtempSync(join(tmpdir(), 'vitest-nccl-races-'))

interface Run {
  seconds: number | undefined
  /** The ids of the parameters of the cases that failed. */
  failed: string[]
}

async function run(...flags: string[]): Promise<Run> {
  const cli = join(repository, 'dist/src/frontends/cli/main.js')
  const { seconds } = await time({
    words: [process.execPath, cli, 'pytest', '--nproc-per-node=2', '-pno:cacheprovider', ...flags],
    cwd: join(repository, 'bench/races'),
    env: {
      BENCH_SITES: join(folder, 'sites'),
      PYTEST_DISABLE_PLUGIN_AUTOLOAD: '1',
      VITEST_NCCL_OUTPUT_DIR: join(folder, 'output'),
      VITEST_NCCL_PYTHON: PYTHON,
    },
    proof: /\d+ passed/,
    status: 'any',
  })
  const { tests } = JSON.parse(readFileSync(join(folder, 'output/report.json'), 'utf8')) as {
    tests: { name: string; state: string }[]
  }
  const failures = tests.filter(({ state }) => state === 'fail')
  return { seconds, failed: failures.map(({ name }) => name.replace(/^.*\[|\]$/g, '')) }
}

try {
  const plain: Run[] = []
  while (plain.length < PLAIN_RUNS) plain.push(await run())
  const delayed = await run(`--nccl-races=${SCHEDULES}`)
  const lines = new Set(readFileSync(join(folder, 'sites'), 'utf8').trim().split('\n'))
  const rows = [...lines].map((line) => {
    const [id = '', leftOut] = line.split('\t')
    const isPlain = plain.some(({ failed }) => failed.includes(id))
    return { model: id.split('-')[0], leftOut, plain: isPlain, races: delayed.failed.includes(id) }
  })
  console.table(rows)
  const removals = rows.filter(({ leftOut }) => leftOut !== 'nothing')
  const count = (how: 'plain' | 'races'): number => removals.filter((row) => row[how]).length
  console.log(
    `Of ${removals.length} synchronisations, ${PLAIN_RUNS} plain runs noticed ${count('plain')}, and one with ${SCHEDULES} schedules noticed ${count('races')}.`,
    `The last plain run took ${plain.at(-1)?.seconds?.toFixed(1)} s, and that one ${delayed.seconds?.toFixed(1)} s.`,
  )
  if (rows.some((row) => row.leftOut === 'nothing' && (row.plain || row.races)))
    throw new Error('FSDP2 failed with nothing left out, so these counts mean nothing.')
} finally {
  rmSync(folder, { recursive: true })
}
