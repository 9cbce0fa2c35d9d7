import { join } from 'node:path'
import { maskArguments } from '../../shared/known-secrets.ts'
import type { Settings } from '../../shared/options/types.ts'
import { ownCommand } from '../../shared/own-command.ts'
import { mayLoadCode } from '../../shared/parsers/code-variables.ts'
import { isMasked } from '../../shared/parsers/secrets.ts'
import { escapeRegExp } from '../../shared/text.ts'
import type { Failure, ReportedWorld, WorldSetup } from './types.ts'

/** A test, a suite, or with no name a whole file. */
export interface Target {
  file: string
  name: string
  nodeId?: string | undefined
  isTest: boolean
  /** The one under which it failed. */
  schedule?: string | undefined
}

/** These variables say where a run stood on its machine, and mean nothing for another run. */
const INCIDENTAL =
  /^(CUDA_VISIBLE_DEVICES|NCCL_(RAS_ADDR|COMM_ID|HOSTID)|MASTER_ADDR|\w*_(PORT|PID))$/

export function isIncidental(variable: string): boolean {
  return INCIDENTAL.test(variable)
}

function hex(character: string): string {
  return character.charCodeAt(0).toString(16).padStart(2, '0')
}

/** As one word of a shell, on one line, whatever it holds. */
export function quoteWord(word: string): string {
  if (/^[\w@%+=:,./-]+$/.test(word)) return word
  // Pasted as they are, control characters would steer the terminal.
  if (/\p{Cc}/u.test(word)) {
    const escape = (code: string): string =>
      Array.from(Buffer.from(code), (byte) => `\\x${hex(String.fromCharCode(byte))}`).join('')
    return `$'${word.replace(/[\p{Cc}'\\!]/gu, escape)}'`
  }
  return `'${word.replaceAll("'", `'\\''`)}'`
}

/** Matches this test or suite alone. Vitest 4 joins names with a space, and Vitest 5 with ` > `. */
export function namePattern({ name, isTest }: Target): string {
  const literal = escapeRegExp(name)
    .replace(/\p{Cc}/gu, (code) => `\\x${hex(code)}`)
    .replaceAll(' > ', ' (> )?')
  return `^${literal}${isTest ? '$' : ' '}`
}

/** The words after `vitest` that run these files as this world's were run. */
export function vitestArguments(
  { project, setup }: Pick<ReportedWorld, 'project' | 'setup'>,
  files: string[],
  pattern: string | undefined,
): string[] {
  return [
    'run',
    '--pool=nccl',
    ...(setup.root ? [`--root=${setup.root}`] : []),
    ...(setup.config ? [`--config=${setup.config}`] : []),
    ...(project ? [`--project=${project}`] : []),
    ...files.map((file) => join(setup.projectRoot, file).replace(/^-/, './-')),
    ...(pattern ? ['-t', pattern] : []),
    ...(setup.shufflesTests ? ['--sequence.shuffle.tests'] : []),
    ...(setup.seed === null ? [] : [`--sequence.seed=${setup.seed}`]),
  ]
}

/** The words after `vitest-nccl` that run these files or cases as this world's were run. */
export function commandArguments(
  { size, setup }: Pick<ReportedWorld, 'size' | 'setup'>,
  targets: string[],
): string[] {
  const { per, timeoutSeconds = null, program, cluster } = setup.command ?? {}
  const flags = [
    `${per === 'node' ? '--gpus' : '--nproc-per-node'}=${size}`,
    ...(timeoutSeconds === null ? [] : [`--timeout=${timeoutSeconds}`]),
  ]
  if (program)
    return ['launch', ...flags, ...(cluster ? [`--cluster=${cluster}`] : []), '--', ...program]
  return ['pytest', ...flags, ...pytestArguments(setup, targets)]
}

/** The same, after `pytest`. */
function pluginArguments(
  { size, setup }: Pick<ReportedWorld, 'size' | 'setup'>,
  targets: string[],
): string[] {
  const { per, timeoutSeconds = null } = setup.command ?? {}
  return [
    `${per === 'node' ? '--nccl-gpus' : '--nccl-ranks'}=${size}`,
    ...(timeoutSeconds === null ? [] : [`--nccl-timeout=${timeoutSeconds}`]),
    ...pytestArguments(setup, targets),
  ]
}

function pytestArguments({ pytest, command }: WorldSetup, targets: string[]): string[] {
  return [
    ...(pytest?.mpi ? ['--nccl-mpi'] : []),
    ...(command?.cluster ? [`--nccl-cluster=${command.cluster}`] : []),
    // A word such as --cov would take the first of them for its value.
    ...targets.map((target) => target.replace(/^[-@]/, './$&')),
    ...(pytest?.args ?? []),
  ]
}

/** The NCCL library that a world loaded, or was told to. None if its ranks differed, which a rerun must not hide. */
export function libraryOf({
  backend,
  ranks,
  setup,
}: Omit<ReportedWorld, 'id'>): string | undefined {
  const [first, second] = new Set(
    backend === 'nccl' ? ranks.map(({ library }) => library.path) : [],
  )
  return (second ? undefined : first) || (setup.library ?? undefined)
}

/** A command that runs one test, suite or file again on a world like this one. */
export function reproduceCommand(
  world: Omit<ReportedWorld, 'id'>,
  target: Target,
  {
    isFromConfig,
    pytestCommand,
  }: { isFromConfig: (variable: string) => boolean; pytestCommand?: string[] | undefined },
): string {
  const { size, backend, sharing, setup } = world
  const given = Object.entries(setup.variables).filter(
    ([name, value]) =>
      /^\w+$/.test(name) &&
      typeof value === 'string' &&
      !(isIncidental(name) || isMasked(value)) &&
      // The config gives those to the ranks alone. In the shell they would reach Vitest too.
      !(isFromConfig(name) && mayLoadCode(name, value)),
  )
  const variables = {
    VITEST_NCCL_LANE: setup.lane,
    VITEST_NCCL_WORLD_SIZE: !setup.command && size,
    VITEST_NCCL_PYTHON: !pytestCommand && setup.pytest?.python,
    VITEST_NCCL_BACKEND: backend ?? setup.backend,
    VITEST_NCCL_SHARING: (sharing !== 'none' || setup.sharing !== 'network') && setup.sharing,
    VITEST_NCCL_LIBRARY: libraryOf(world),
    VITEST_NCCL_CHECK_CALLS: !setup.checkCalls && 'false',
    VITEST_NCCL_VIRTUAL_GPUS: setup.virtualGpus?.toString(),
    VITEST_NCCL_FORK: setup.fork?.toString(),
    VITEST_NCCL_RACES: target.schedule ?? setup.races,
    VITEST_NCCL_SANITIZE: setup.sanitize,
    VITEST_NCCL_SEED: setup.ranksSeed?.toString(),
  }
  const assignments = [...Object.entries(variables).filter(([, value]) => value), ...given].map(
    ([name, value]) => `${name}=${quoteWord(String(value))}`,
  )
  const targets = [target.nodeId ?? target.file]
  const words = pytestCommand
    ? [...pytestCommand, ...pluginArguments(world, targets)]
    : setup.command
      ? [...ownCommand(), ...commandArguments(world, targets)]
      : [
          'npx',
          'vitest',
          ...vitestArguments(world, [target.file], target.name && namePattern(target)),
        ]
  return [...assignments, ...words.map(quoteWord)].join(' ')
}

/** A failure that only the whole run's command can reproduce. */
export function runFailure(
  command: string[],
  failure: Pick<Failure, 'cause' | 'errors'>,
  file = '',
): Omit<Failure, 'world'> & { world: undefined } {
  const line = maskArguments(command).map(quoteWord).join(' ')
  const lane = process.env.VITEST_NCCL_LANE
  const reproduce = lane ? `VITEST_NCCL_LANE=${quoteWord(lane)} ${line}` : line
  return { project: '', file, name: '', world: undefined, ...failure, reproduce }
}

/** The part of a world's setup that comes from the pool's own options. */
export function describeSettings(
  settings: Settings,
): Pick<
  WorldSetup,
  'backend' | 'library' | 'sharing' | 'checkCalls' | 'virtualGpus' | 'fork' | 'races' | 'sanitize'
> {
  const {
    backend,
    library = null,
    sharing,
    checkCalls,
    virtualGpus,
    fork,
    races,
    sanitize,
  } = settings
  return {
    backend,
    library,
    sharing,
    checkCalls,
    ...(virtualGpus !== undefined && { virtualGpus }),
    ...(fork !== undefined && { fork }),
    ...(races !== 0 && { races }),
    ...(sanitize && { sanitize }),
  }
}
