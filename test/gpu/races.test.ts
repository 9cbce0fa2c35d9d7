import { join } from 'node:path'
import { describe, expect, test } from 'vitest'
import { repository } from '../support/native.ts'
import { run } from '../support/plugin.ts'
import { bareProject, canRun } from '../support/python.ts'

const FREES = 'test_frees_what_a_side_stream_reads'

describe.runIf(canRun('PyTorch', 'torch', 'pytest'))('a race between streams', () => {
  test.for([
    [join(repository, 'examples/pytest'), 'test_streams.py', 'test_forgets_to_wait', 'test_waits'],
    ['pytest-streams', 'test_freed_on_gpu.py', `${FREES}[False]`, `${FREES}[True]`],
  ])('in %s/%s is named with its stream and line', async ([folder, file, wrong, twin]) => {
    const flags = ['--nccl-gpus=1', '--nccl-races=4']
    const { tests } = await run(bareProject(folder), [file], {}, { flags })
    expect(tests[wrong].race).toMatchObject({
      isRace: true,
      failedUnder: expect.stringContaining(`stream 1 of rank 0 slow by 4ms before ${file}:`),
    })
    expect(tests[twin]).toMatchObject({ state: 'pass', race: { schedules: 4 } })
  })
})
