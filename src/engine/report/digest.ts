// What both the terminal and the page say of a report.

import { describeGivenUp, type NotRunCode } from '../../shared/protocol/states.ts'
import { splitSelectors } from '../../shared/pytest/selectors.ts'
import { groupBy } from '../../shared/ranks.ts'
import { plural } from '../../shared/text.ts'
import { quoteWord } from './reproduce.ts'
import type { NotRun, Place, Report, ReportedGroup, ReportedTest, ReportedWorld } from './types.ts'

const NODES_NAMED = 8

export function titleOf({ project, file, name, lane }: Place): string {
  return `${project ? `|${project}| ` : ''}${[file, name].filter(Boolean).join(' > ')}${lane ? ` (lane ${lane})` : ''}`
}

/** The same for one test in any run. */
export function identify({ project, file, name }: Place): string {
  return JSON.stringify([project, file, name])
}

export function describeBackendType({ type, wraps = [] }: ReportedGroup['backend']): string {
  return [type, ...wraps].join(', wrapping ')
}

/** Such as `4 virtual GPUs on 1 × NVIDIA H100`, for the GPUs that it leased for programs. */
export function describeLeased({ gpus, virtualGpus }: ReportedWorld): string {
  const real = `${gpus.length} × ${distinct(gpus.map(({ name }) => name))}`
  return virtualGpus ? `${plural(virtualGpus, 'virtual GPU')} on ${real}` : real
}

function distinct(values: (string | undefined)[]): string {
  return [...new Set(values)].join(', ')
}

function describeBackend(world: ReportedWorld): string {
  const { backend, fallbackReason, sharing, ranks, gpus: leased, pytest, virtualGpus } = world
  if (ranks.length === 0 && leased.length > 0)
    return `${runsOnce(world) ? '' : `running ${pytest ? 'pytest' : 'programs'} `}on ${describeLeased(world)}, driver ${distinct(leased.map(({ driverVersion }) => driverVersion))}, sharing: ${sharing}`
  if (backend === null)
    return world.setup.command && fallbackReason
      ? `with no GPU: ${fallbackReason}`
      : 'with no backend started'
  if (backend === 'host')
    return `on the host backend, not NCCL${fallbackReason ? `: ${fallbackReason}` : ''}`
  const devices = ranks.map(({ device }) => device)
  const gpus = `${new Set(devices.map(({ uuid }) => uuid)).size} × ${distinct(devices.map(({ name }) => name))}`
  const versions = `driver ${distinct(devices.map(({ driverVersion }) => driverVersion))}, CUDA ${distinct(devices.map(({ cudaVersion }) => cudaVersion))}`
  return `on NCCL ${distinct(ranks.map(({ library }) => `${library.version} (${library.path})`))}, ${gpus}, ${versions}, sharing: ${sharing}${virtualGpus ? `, with programs on ${describeLeased(world)}` : ''}`
}

/** Whether the pool started no ranks of the user's, so that the world's size is only a number of GPUs. */
function runsOnce({ pytest, setup }: ReportedWorld): boolean {
  return (pytest ?? setup.command)?.per === 'node'
}

function describeNodes({ nodes }: ReportedWorld): string {
  const names = nodes.length > NODES_NAMED ? [...nodes.slice(0, NODES_NAMED), '…'] : nodes
  return nodes.length > 0 ? `across ${plural(nodes.length, 'node')} (${names.join(', ')}), ` : ''
}

/** A line for each backend that ran. Worlds that differ in size alone share one. */
export function describeWorlds(worlds: ReportedWorld[]): string[] {
  const started = worlds.filter(({ backend, gpus }) => backend !== null || gpus.length > 0)
  const describe = (world: ReportedWorld): string =>
    `${describeNodes(world)}${describeBackend(world)}`
  const keyOf = (world: ReportedWorld): string => `${runsOnce(world)} ${describe(world)}`
  return groupBy(started.length > 0 ? started : worlds, keyOf).map((group) => {
    if (runsOnce(group[0]))
      return `${group[0].pytest ? 'pytest' : 'The program'} ran ${describe(group[0])}`
    const sizes = [...new Set(group.map(({ size }) => size))].sort((left, right) => left - right)
    return `${[...sizes.slice(0, -1), plural(sizes.at(-1) ?? 0, 'rank')].join(', ')} ${describe(group[0])}`
  })
}

export function countTests({ tests }: { tests: { state: string }[] }): string {
  const words = { fail: 'failed', pass: 'passed', skip: 'skipped', todo: 'to do' }
  const counts = Object.entries(words).map(([state, word]) => ({
    word,
    count: tests.filter((test) => test.state === state).length,
  }))
  return (
    counts.flatMap(({ word, count }) => (count > 0 ? `${count} ${word}` : [])).join(', ') ||
    'no tests'
  )
}

export const STATUS_NOTES: Partial<Record<Report['status'], string>> = {
  running: 'The run had not finished when this report was written.',
  interrupted: 'The run was interrupted.',
}

/** A test that the pool gave up is stored as a skip, and listed under `notRun` as well. */
export function findGivenUp({ tests, notRun }: Report): Set<ReportedTest> {
  const listed = new Set(notRun.map((entry) => `${titleOf(entry)} ${describeGivenUp(entry)}`))
  return new Set(tests.filter((test) => test.note && listed.has(`${titleOf(test)} ${test.note}`)))
}

/** The earliest reports have no codes. In those, only what was left out began with these words. */
function codeOf({ code, reason }: NotRun): NotRunCode | undefined {
  const leftOut = reason.startsWith('left out of lane') ? 'otherLane' : 'otherSize'
  return code ?? (reason.startsWith('left out') ? leftOut : undefined)
}

export function describeWhyNotRun(entry: NotRun): string {
  const code = codeOf(entry)
  return code === 'otherLane' || code === 'otherSize' ? entry.reason : describeGivenUp(entry)
}

export function describeWhySkipped(reason: string): string {
  return reason.startsWith('skipped')
    ? reason
    : `skipped${reason ? `: ${reason}` : ', with no reason given'}`
}

/** The lane, and how many tests did not run for each reason. */
export function describeNotRun({ lane, notRun }: Report): string[] {
  const lines = groupBy(notRun, ({ reason }) => reason).map(
    (group) => `${plural(group.length, 'test')} ${describeWhyNotRun(group[0])}`,
  )
  const isWhole = !notRun.some((entry) => codeOf(entry) === 'otherLane')
  return lane !== null && isWhole ? [`Lane ${lane} left out no test`, ...lines] : lines
}

/** Not for a merged report, where each shard has deselected the others' cases. */
export function describeDeselected({ runs: [run, other], worlds }: Report): string[] {
  const { selectors } = splitSelectors(worlds[0]?.setup.pytest?.args ?? [])
  const cause =
    selectors.length > 0
      ? selectors
          .flatMap((word) => word.split(/=(.*)/s, 2))
          .map(quoteWord)
          .join(' ')
      : "pytest's options or a plugin"
  return run?.deselected && !other
    ? [`${plural(run.deselected, 'test')} deselected by ${cause}`]
    : []
}
