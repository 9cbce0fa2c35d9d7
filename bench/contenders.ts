// Everything that the benchmark times, by name.

import { join } from 'node:path'
import { type Command, type Contender, type Contenders, time } from './processes.ts'
import { pythonContenders } from './python.ts'
import type { Stage } from './stage.ts'
import { timeReruns } from './watch.ts'

const VITEST = join('node_modules', 'vitest', 'vitest.mjs')

function passed(tests: number): RegExp {
  return new RegExp(`Tests +${tests} passed`)
}

function poolContenders({ folder, library, p2pLibrary }: Stage): Contenders {
  const backend = { VITEST_NCCL_BACKEND: library ? 'nccl' : 'host' }
  const host = { VITEST_NCCL_BACKEND: 'host' }
  const pool = (
    words: string[],
    env: NodeJS.ProcessEnv,
    proof: RegExp,
    more: Partial<Command> = {},
  ): Contender => ({
    run: () =>
      time({
        words: [process.execPath, VITEST, 'run', ...words],
        cwd: folder,
        env: { ...backend, ...env },
        proof,
        ...more,
      }),
  })
  const empty = (tests: number): Contender =>
    pool([], { ...host, TESTS: `${tests}` }, passed(tests), {
      words: [process.execPath, '-r', './peak-memory.cjs', VITEST, 'run', 'empty'],
    })
  const watching = {
    words: [process.execPath, VITEST, '--watch', '--no-isolate', 'watched'],
    cwd: folder,
    env: { ...backend, TESTS: '1' },
  }
  return {
    stock: pool(['--config=stock.config.ts'], {}, passed(1)),
    one: pool(['sums'], { TESTS: '1' }, passed(1)),
    many: pool(['sums'], { TESTS: '200' }, passed(200)),
    subgroups: pool(['subgroups'], { TESTS: '200' }, passed(200)),
    failing: pool(['sums'], { TESTS: '200', FAIL_EVERY: '10' }, /20 failed \| 180 passed/, {
      status: 1,
    }),
    files: pool(['--no-isolate', 'files/'], { TESTS: '10' }, passed(200)),
    watch: {
      run: () => timeReruns(watching, join(folder, 'edit.ts'), 'export const edit'),
      isSlow: true,
    },
    hostCalls: { ...pool(['calls'], host, passed(3)), isSlow: true },
    thousand: { ...empty(1000), isSlow: true },
    tenThousand: { ...empty(10_000), isSlow: true },
    flat: { ...pool(['flat'], {}, passed(2000)), isSlow: true },
    ...(library && { calls: { ...pool(['calls'], {}, passed(3)), isSlow: true } }),
    ...(p2pLibrary && {
      large: pool(
        ['large'],
        { VITEST_NCCL_LIBRARY: p2pLibrary, VITEST_NCCL_SHARING: 'p2p' },
        passed(1),
      ),
    }),
  }
}

function floorContenders({ folder, library, p2pLibrary }: Stage): Contenders {
  const floor = (...words: string[]): Contender => ({
    run: () => time({ words: ['./floor', ...words], cwd: folder, proof: /^/ }),
  })
  if (!library) return {}
  return {
    bareOne: floor(library, 'network', '1'),
    bareMany: floor(library, 'network', '200'),
    bareSolo: { ...floor(library, 'network', 'solo'), isSlow: true },
    ...(p2pLibrary && { bareLarge: floor(p2pLibrary, 'p2p', 'large') }),
  }
}

export function contendersOn(stage: Stage): Contenders {
  return { ...poolContenders(stage), ...floorContenders(stage), ...pythonContenders(stage) }
}
