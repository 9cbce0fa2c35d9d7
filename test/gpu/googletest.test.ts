// It needs nvcc, and GoogleTest where the compiler finds it.
import { execFileSync } from 'node:child_process'
import { join } from 'node:path'
import { expect, test } from 'vitest'
import { DEFAULT_GRACE_MS } from '../../src/shared/options/types.ts'
import { repository } from '../support/native.ts'
import { bareProject } from '../support/python.ts'

const SOURCE = 'collectives_test.cc'
const CALL = 'ASSERT_EQ(ncclAllReduce(values, values, kCount, ncclFloat, ncclSum'

async function launchWith(replacement) {
  const project = bareProject(join(repository, 'examples', 'googletest'))
  expect(project.read(SOURCE)).toContain(CALL)
  project.write(SOURCE, project.read(SOURCE).replace(CALL, replacement))
  const flags = ['-cudart', 'shared', '-g', '-lnccl', '-lgtest', '-o', 'program']
  execFileSync('nvcc', [SOURCE, ...flags], { cwd: project.root })
  const cli = join(repository, 'dist/src/frontends/cli/main.js')
  const started = project.start(
    [cli, 'launch', '--nproc-per-node=2', '--timeout=30', './program'],
    {},
  )
  await started.printed(/RUN +\] Collectives.AllReduceSums/)
  const faultAt = performance.now()
  const run = await started.done
  return { ...run, afterMs: Math.round(performance.now() - faultAt) }
}

test('the example passes, on virtual GPUs', async () => {
  const { status, stdout, stderr } = await launchWith(CALL)
  expect([status, stdout.match(/PASSED +\] 2 tests/g)?.length]).toEqual([0, 2])
  expect(stderr).toMatch(/2 virtual GPUs on 1 × .*\n.*loaded NCCL 2\./)
  expect(stderr).not.toContain('No group had more than one rank')
})

test.for([
  [
    'a wrong count',
    CALL.replace('kCount', 'kCount >> rank'),
    /rank 0 +AllReduce\(1024 × float32, sum\).*\n +rank 1 +AllReduce\(512 × .*\n +\^ count.*collectives_test.cc:\d+/s,
  ],
  [
    'a wrong reduction',
    CALL.replace('ncclSum', 'rank == 1 ? ncclMax : ncclSum'),
    /rank 0 +AllReduce\(1024 × float32, sum\).*\n +rank 1 +AllReduce\(1024 × float32, max\)/,
  ],
  [
    'a missing call',
    `if (rank == 1) return; ${CALL}`,
    /^\[rank 1\] .*AllReduce\(1024 × float32, sum\)/ms,
  ],
  [
    'a segfault',
    `if (rank == 1) *static_cast<volatile int*>(nullptr) = 1; ${CALL}`,
    /^\[rank 1\] .* SIGSEGV.*AllReduceSums_Test::TestBody.*collectives_test.cc:\d+/ms,
  ],
])('%s is named, with its rank', async ([name, replacement, message]) => {
  const { status, stderr, afterMs } = await launchWith(replacement)
  console.log(`${name}: the run ended ${afterMs} ms after it.\n${stderr}`)
  expect(status).toBe(1)
  expect(stderr).toMatch(message)
  expect(afterMs).toBeLessThan(DEFAULT_GRACE_MS + 2000)
})
