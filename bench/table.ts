import type { Figures } from './processes.ts'

export type Samples = Map<string, Figures[]>

/** `one` is that contender's wall time, and `calls.soloUs` is one of its figures. ` - ` takes off another's median. */
type Source = string

interface Target {
  /** With `against`, the bound is on the ratio to the sum of those. */
  atMost: number
  against?: Source[]
  text: string
}

interface Row {
  title: string
  source: Source
  unit: string
  targets?: Target[]
}

const within = (atMost: number, text: string, ...against: Source[]): Target => ({
  atMost,
  against,
  text: `within ${atMost}× of ${text}`,
})
const faster = (times: number, text: string, ...against: Source[]): Target => ({
  atMost: 1 / times,
  against,
  text: `${times}× faster than ${text}`,
})
const under = (atMost: number): Target[] => [{ atMost, text: `at most ${atMost}` }]

const seconds = (title: string, source: Source, ...targets: Target[]): Row => ({
  title,
  source,
  unit: 's',
  targets,
})

const ROWS: Row[] = [
  seconds('pytest: one case, whole process', 'pytestOne', faster(1.25, 'torchrun', 'torchrunOne')),
  seconds(
    'pytest: 10 files of one case',
    'pytestFewFiles',
    faster(1.25, 'torchrun', 'torchrunFewFiles'),
  ),
  seconds(
    'pytest: 200 files of one case',
    'pytestManyFiles',
    faster(1.1, 'torchrun', 'torchrunManyFiles'),
  ),
  seconds(
    'pytest: 2,000 cases in one file',
    'pytestManyCases',
    within(1.1, 'torchrun', 'torchrunManyCases'),
  ),
  seconds('pytest: a watch-mode rerun', 'pytestWatch', faster(4.5, 'torchrun', 'torchrunOne')),
  seconds(
    'pytest: from a crash to the next result',
    'pytestCrash.nextSeconds',
    faster(4, 'torchrun', 'torchrunOne'),
  ),
  seconds(
    'pytest: the same from a failure that left a peer waiting',
    'pytestFailure.nextSeconds',
    faster(4, 'torchrun', 'torchrunOne'),
  ),
  seconds(
    "pytest: 20 cases of PyTorch's own suite",
    'suite',
    faster(2, 'plain pytest', 'plainSuite'),
  ),
  seconds("pytest: PyTorch's 120 cases, 8 workers", 'allWorkers', faster(1.4, 'xdist', 'allXdist')),
  seconds('pytest: every third of those', 'thirdWorkers', faster(2.2, 'one worker', 'thirdAlone')),
  {
    title: 'What watching adds to a small call on the CPU',
    source: 'callWatched.callUs - callAlone.callUs',
    unit: 'µs',
    targets: [within(2, 'a bare kernel', 'callBare.callUs - callAlone.callUs')],
  },
  {
    title: 'A watched DDP step',
    source: 'watched.stepMs',
    unit: 'ms',
    targets: [within(1.05, 'unwatched', 'unwatched.stepMs')],
  },
  {
    title: 'A watched small all-reduce',
    source: 'watched.smallMs',
    unit: 'ms',
    targets: [within(1.15, 'unwatched', 'unwatched.smallMs')],
  },
  {
    title: 'One all-reduce test, whole process',
    source: 'one',
    unit: 's',
    targets: [within(1.15, 'the floor', 'stock', 'bareOne')],
  },
  {
    title: '200 such tests',
    source: 'many',
    unit: 's',
    targets: [within(1.15, 'the floor', 'stock', 'bareMany')],
  },
  {
    title: '200 tests with two subgroups each',
    source: 'subgroups',
    unit: 's',
    targets: [within(1.5, 'the 200', 'many')],
  },
  {
    title: '200 tests, every tenth failing',
    source: 'failing',
    unit: 's',
    targets: [within(1.2, 'the 200', 'many')],
  },
  {
    title: '20 files of 10, isolate: false',
    source: 'files',
    unit: 's',
    targets: [within(1.3, 'the 200', 'many')],
  },
  { title: 'A watch-mode rerun', source: 'watch', unit: 's', targets: under(0.4) },
  {
    title: 'An awaited one-rank all-reduce',
    source: 'calls.soloUs',
    unit: 'µs',
  },
  {
    title: '64 MiB all-reduce through measure',
    source: 'large.largeMs',
    unit: 'ms',
    targets: [within(1.03, 'C++', 'bareLarge.largeMs')],
  },
  {
    title: 'toHaveValues, 16 Mi, a constant',
    source: 'calls.constantMs',
    unit: 'ms',
    targets: under(150),
  },
  {
    title: 'toHaveValues, 16 Mi, an array',
    source: 'calls.arrayMs',
    unit: 'ms',
    targets: under(150),
  },
  {
    title: 'Host: toHaveValues, 16 Mi, an array',
    source: 'hostCalls.arrayMs',
    unit: 'ms',
    targets: under(150),
  },
  { title: 'Host: an awaited one-rank all-reduce', source: 'hostCalls.soloUs', unit: 'µs' },
  {
    title: 'Host: an awaited small all-reduce',
    source: 'hostCalls.smallMs',
    unit: 'ms',
    targets: under(0.5),
  },
  {
    title: 'Host: lockstep per empty test',
    source: 'tenThousand.lockstepMs',
    unit: 'ms',
  },
  { title: 'Host: 1,000 tests', source: 'thousand', unit: 's' },
  {
    title: 'Host: 10,000 tests',
    source: 'tenThousand',
    unit: 's',
    targets: [within(6, '1,000', 'thousand')],
  },
  {
    title: "Host: the parent's peak, 10,000 tests",
    source: 'tenThousand.peakMib',
    unit: 'MiB',
    targets: [within(2.5, '1,000', 'thousand.peakMib')],
  },
  {
    title: '2,000 tests: GPU memory gained',
    source: 'flat.gpuMibGrown',
    unit: 'MiB',
    targets: under(0),
  },
  {
    title: '2,000 tests: descriptors gained',
    source: 'flat.descriptorsGrown',
    unit: '',
    targets: under(0),
  },
  {
    title: '2,000 tests: threads gained',
    source: 'flat.threadsGrown',
    unit: '',
    targets: under(0),
  },
  { title: 'Floor: stock Vitest, one trivial file', source: 'stock', unit: 's' },
  { title: 'Floor: C++, one test', source: 'bareOne', unit: 's' },
  { title: 'Floor: C++, 200 tests', source: 'bareMany', unit: 's' },
  { title: 'Floor: C++, one-rank all-reduce', source: 'bareSolo.soloUs', unit: 'µs' },
  { title: 'Floor: C++, 64 MiB all-reduce', source: 'bareLarge.largeMs', unit: 'ms' },
  { title: 'torchrun with pytest, one test', source: 'torchrunOne', unit: 's' },
  { title: "Plain pytest, 20 cases of PyTorch's suite", source: 'plainSuite', unit: 's' },
  { title: 'MultiProcContinuousTest, 200 tests', source: 'continuous', unit: 's' },
  { title: 'MultiProcessTestCase, one test', source: 'perTest', unit: 's' },
]

function valuesOf(samples: Samples, source: Source): number[] {
  const [own = '', less] = source.split(' - ')
  if (less) return valuesOf(samples, own).map((value) => value - median(valuesOf(samples, less)))
  const [contender = '', figure = 'seconds'] = source.split('.')
  return (samples.get(contender) ?? [])
    .flatMap((figures) => figures[figure] ?? [])
    .sort((left, right) => left - right)
}

function median(sorted: number[]): number {
  const middle = (sorted.length - 1) / 2
  return (
    ((sorted[Math.floor(middle)] ?? Number.NaN) + (sorted[Math.ceil(middle)] ?? Number.NaN)) / 2
  )
}

function round(value: number | undefined): number {
  return Number(value?.toPrecision(3))
}

function judge(samples: Samples, value: number, { atMost, against, text }: Target): string[] {
  const reference =
    against?.reduce((total, source) => total + median(valuesOf(samples, source)), 0) ?? 1
  if (Number.isNaN(reference)) return []
  const ratio = value / reference
  const shown = against ? ` (${round(atMost < 1 ? 1 / ratio : ratio)}×)` : ''
  return [`${ratio <= atMost ? 'met' : 'missed'}: ${text}${shown}`]
}

/** In Markdown. Rows that this machine could not run are left out. */
export function drawTable(samples: Samples): string {
  const lines = ROWS.flatMap(({ title, source, unit, targets = [] }) => {
    const values = valuesOf(samples, source)
    if (values.length === 0) return []
    const verdicts = targets.flatMap((target) => judge(samples, median(values), target))
    return `| ${title} | ${round(median(values))} ${unit} | ${round(values[0])} to ${round(values.at(-1))} | ${values.length} | ${verdicts.join('; ')} |`
  })
  return ['| | Median | Range | Runs | Target |', '|---|---|---|---|---|', ...lines].join('\n')
}
