import { isAbsolute, normalize } from 'node:path'
import { worldOf } from '../../../engine/report/circumstances.ts'
import { titleOf } from '../../../engine/report/digest.ts'
import { quoteWord, type Target } from '../../../engine/report/reproduce.ts'
import type {
  Failure,
  Report,
  ReportedTest,
  ReportedWorld,
  WorldSetup,
} from '../../../engine/report/types.ts'
import { groupBy } from '../../../shared/ranks.ts'
import { indent, printable, show } from '../../../shared/text.ts'
import { findEarlier } from './earlier.ts'

const CONFIG_NAME = /(^|\/)vite(st)?([.-][\w-]+)*\.config\.[cm]?[jt]s$/
const FAILURES_LISTED = 20

export type FailedTask = Failure &
  Target & {
    /** Lists the tests that ran before it in the same processes. */
    listEarlier(): Target[]
  }

/** Failures that one run of Vitest can try again. */
export interface Batch {
  world: ReportedWorld
  failures: FailedTask[]
}

/** Where the config is in this checkout, if the user says so. */
export interface Location {
  root: string | undefined
  config: string | undefined
  isTrusted: boolean
}

function isInside(path: string): boolean {
  return (
    !isAbsolute(path) &&
    !normalize(path)
      .split('/')
      .some((part) => part === '..' || part === 'node_modules')
  )
}

/** A config is code, so a report may only choose among those of this checkout. */
function locate(setup: WorldSetup, given: Location): WorldSetup {
  const { root = setup.root, config = setup.config } = given
  if (given.root === undefined && !isInside(root))
    throw new Error(
      `The report's run had its root at ${show(root)}, outside the current folder. Pass --root.`,
    )
  if (
    given.config === undefined &&
    config !== null &&
    !(isInside(config) && CONFIG_NAME.test(config))
  ) {
    throw new Error(
      `The report names ${show(config)} as its config, and loading that would run it. If it is yours, pass it with --config.`,
    )
  }
  return { ...setup, root, config }
}

/** With no config to say which files are tests, pytest would import any that it is given. */
function checkTargets(failures: Target[], { isTrusted }: Location): void {
  const paths = failures.flatMap(({ file, nodeId = file }) => [file, nodeId.replace(/::.*/s, '')])
  const outside = paths.find((path) => !isInside(path))
  if (outside !== undefined && !isTrusted)
    throw new Error(
      `The report names ${show(outside)}, outside the current folder, and pytest would run it. If it is yours, pass --trust.`,
    )
}

function checkProgram(program: string[], { isTrusted }: Location): void {
  if (!isTrusted)
    throw new Error(
      `The report's run launched this command. If you would run it yourself, pass --trust.\n${indent(program.map(quoteWord).join(' '))}`,
    )
}

/** `filter` is any part of a failure's title. */
export function findBatches(
  report: Report,
  filter: string | undefined,
  location: Location,
): Batch[] {
  const listEarlier = (test: ReportedTest): Target[] => {
    const earlier = findEarlier(report, test)
    if (worldOf(report, test.world)?.setup.command) checkTargets(earlier, location)
    return earlier
  }
  const all: FailedTask[] = [
    ...report.errors.map((failure) => ({ ...failure, isTest: false, listEarlier: () => [] })),
    ...report.tests.flatMap((test) =>
      test.state === 'fail' ? { ...test, isTest: true, listEarlier: () => listEarlier(test) } : [],
    ),
  ]
  const failures = all.filter((failure) => titleOf(failure).includes(filter ?? ''))
  if (all.length > 0 && failures.length === 0) {
    const titles = all.slice(0, FAILURES_LISTED).map(titleOf)
    throw new Error(
      `No failure in the report matches --test ${show(filter)}. It has:\n${indent(titles.join('\n'))}`,
    )
  }
  // Worlds that differ only in which GPUs they leased are set up alike.
  const keyOf = (failure: FailedTask): string => {
    const { project, size, setup } = worldOf(report, failure.world) ?? {}
    return JSON.stringify([project, size, setup, failure.name === ''])
  }
  const batches = groupBy(failures, keyOf).flatMap((group) => {
    const worlds = group.flatMap((failure) => worldOf(report, failure.world) ?? [])
    const world = worlds.find(({ backend }) => backend) ?? worlds[0]
    const { command } = world?.setup ?? {}
    if (command?.program) checkProgram(command.program, location)
    else if (command) checkTargets(group, location)
    return world
      ? { world: { ...world, setup: locate(world.setup, location) }, failures: group }
      : []
  })
  const stranded = failures.filter((failure) => !worldOf(report, failure.world))
  if (stranded.length > 0) {
    const lines = stranded.map(
      (failure) => `${titleOf(failure) || 'The run'}: ${failure.errors[0]?.message}`,
    )
    const message = `These failed before any ranks started, so the report does not say how to run them:\n${indent(lines.join('\n'))}`
    if (batches.length === 0) throw new Error(message)
    console.error(printable(message))
  }
  return batches
}
