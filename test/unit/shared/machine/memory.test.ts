import { expect, test } from 'vitest'
import { countOomKills, OomKills } from '../../../../src/shared/machine/memory.ts'

const KILLED = { how: 'signal', signal: 'SIGKILL' }
const MACHINE = { '/proc/vmstat': 'pgfault 1\noom_kill 9\n' }

test.for([
  ['cgroup v2', '0::/job\n', { '/sys/fs/cgroup/job/memory.events': 'oom 5\noom_kill 2\n' }, 2],
  [
    'cgroup v1',
    '4:memory:/job\n',
    { '/sys/fs/cgroup/memory/job/memory.oom_control': 'oom_kill_disable 0\noom_kill 3\n' },
    3,
  ],
  ['the root cgroup', '0::/\n', {}, 9],
])('kills are counted in %s', ([, groups, own, count]) => {
  const files = { ...MACHINE, ...own, '/proc/self/cgroup': groups }
  expect(countOomKills((path) => files[path] ?? '')).toBe(count)
})

test('each kill that the kernel counts explains one SIGKILL, and earlier kills none', () => {
  let count = 4
  const kills = new OomKills(() => count)
  expect(kills.explain(KILLED)).toEqual(KILLED)
  count++
  expect(kills.explain({ how: 'exit', status: 1 })).toEqual({ how: 'exit', status: 1 })
  expect(kills.explain(KILLED)).toEqual({ ...KILLED, isOutOfMemory: true })
  expect(kills.explain(KILLED)).toEqual(KILLED)
})
