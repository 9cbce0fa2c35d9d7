// Records the traces that test/unit/engine/judge replays. On a GPU it records those that need one.
import { mkdirSync, readdirSync, readFileSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { expect, test } from 'vitest'
import { buildOnNccl, repository } from '../support/native.ts'
import { backend } from '../support/project.ts'
import { bareProject, PYTHON_ENV, python } from '../support/python.ts'

const TRACES = join(repository, 'test/unit/engine/judge/traces')
const LOGS = join(repository, 'test/unit/shared/parsers/captured')

const launch = (ranks, ...command) => [
  'launch',
  `--nproc-per-node=${ranks}`,
  '--timeout=25',
  ...command,
]
const onRanks = (...args) => ['pytest', '--nproc-per-node=2', ...args]
const once = (...args) => ['pytest', '--gpus=2', ...args]

const ON_GLOO = {
  'ranks-failures': ['pytest', onRanks('test_failures.py')],
  'ranks-posted': ['watched', onRanks('test_posted.py')],
  'ranks-posted-never-sent': ['watched', onRanks('test_posted.py'), { NEVER_SENT: '1' }],
  'children-spawned': [
    'pytest-children',
    once('test_spawned.py', '-k', 'test_spawn and not torchrun and not mpirun'),
  ],
  'children-harnesses': ['pytest-children', once('test_harnesses.py')],
  'launch-finally': ['scripts', launch(2, python, 'faulty.py', 'finally')],
  'launch-own-timeout': ['scripts', launch(2, python, 'faulty.py', 'own-timeout')],
  'launch-early-exit': ['scripts', launch(2, python, 'faulty.py', 'early-exit')],
  'launch-wait': ['scripts', launch(2, python, 'faulty.py', 'wait')],
  'launch-past-the-hook': ['watched', launch(2, python, 'program.py', 'call_past_the_hook')],
  'launch-reconfigured': ['watched', launch(3, python, 'program.py', 'reconfigured')],
  'children-own-timeout': ['pytest-children', once('test_own_timeout.py')],
}
const ON_NCCL = {
  'nccl-calls': ['watched', onRanks('test_calls.py')],
  'nccl-posted': ['watched', onRanks('test_posted_on_gpu.py')],
  'nccl-missing-call': ['pytest', onRanks('test_failures.py', '-k', 'missing_call')],
  'nccl-mesh': ['watched', launch(4, python, 'program.py', 'mesh_after_group')],
  'nccl-splits': ['watched', launch(3, python, 'program.py', 'splits_spelled_out')],
  'nccl-aborted-call': ['watched', launch(2, python, 'program.py', 'aborted_call')],
  'nccl-watchdog': [
    'scripts',
    launch(2, python, 'faulty.py', 'own-timeout'),
    { TORCH_NCCL_WAIT_TIMEOUT_DUMP_MILSEC: '100' },
  ],
}

mkdirSync(TRACES, { recursive: true })

async function record(name, folder, args, env) {
  const project = bareProject(folder)
  const recorder = join(repository, 'test/support/trace-recorder.mjs')
  const cli = join(repository, 'dist/src/frontends/cli/main.js')
  const TRACE = join(TRACES, `${name}.json`)
  const run = await project.start(['--import', recorder, cli, ...args], {
    ...PYTHON_ENV,
    TRACE,
    ...env,
  }).done
  expect(run.stderr).toContain('[nccl] Report: ')
  return project
}

test.concurrent.for(Object.entries(backend === 'nccl' ? ON_NCCL : ON_GLOO))(
  '%s',
  async ([name, how]) => {
    await record(name, ...how)
  },
)

// FIXED_NCCL names NCCL 2.32.3 or later. The logs are kept too, for the tests of their reader.
test.runIf(backend === 'nccl').concurrent.for(['shrink', 'abort'])('nccl-%s', async (what) => {
  const command = launch(3, buildOnNccl('shrinking-program.cc'), what)
  const env = { VITEST_NCCL_LIBRARY: process.env.FIXED_NCCL }
  const runs = (await record(`nccl-${what}`, undefined, command, env)).path('.vitest-nccl/runs')
  for (const file of readdirSync(runs, { recursive: true })) {
    const [, rank, kind] = /rank-(\d)\/(nccl|shrinks)\./.exec(file) ?? []
    if (kind && (what === 'shrink' || rank === '0'))
      keepLines(join(runs, file), join(LOGS, `${what}-${kind}-${rank}.txt`))
  }
})

function keepLines(from, to) {
  const lines = readFileSync(from, 'utf8').match(
    /^(0x.*|.*(opCount|(Init|Abort) (START|COMPLETE)).*)$/gm,
  )
  writeFileSync(to, `${lines.map((line) => line.replace(/^[^: ]+:(?=\d)/, 'vm:')).join('\n')}\n`)
}
