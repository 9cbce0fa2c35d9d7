import { rank, test } from 'vitest-pool-nccl/fixtures'

const reporting = (cases) => [
  'sh',
  '-c',
  'echo "<testsuite>$1</testsuite>" > "$0"',
  '{junit}',
  cases.join(''),
]

test('mostly skips', ({ launch }) => {
  const skipped = Array.from(
    { length: 40 },
    (_, index) =>
      `<testcase name="ring_${index}"><skipped message="needs ${index < 30 ? '8 GPUs' : 'NVLS'}"/></testcase>`,
  )
  return launch(reporting([...skipped, '<testcase name="smoke"/>']), { junit: true })
})

test('fails a case', ({ launch }) => {
  const failure = `<failure message="got ${rank}">${'a long line '.repeat(40)}of rank ${rank}</failure>`
  return launch(reporting([`<testcase name="reduce_scatter">${failure}</testcase>`]), {
    junit: true,
  })
})

test('gives one rank a protocol', ({ launch }) =>
  launch(['sh', '-c', 'exit $RANK'], {
    env: { NCCL_PROTO: rank === 1 ? 'LL' : undefined, OUT: `${rank}` },
  }))
