// What a verdict may depend on, in a form that can be compared between runs.

import {
  CAPABILITY_NAMES,
  type DeviceFacts,
  type PytestFacts,
} from '../../shared/protocol/facts.ts'
import type { GivenVariables } from '../../shared/protocol/programs.ts'
import { groupBy } from '../../shared/ranks.ts'
import { describeBackendType, describeLeased } from './digest.ts'
import { isIncidental } from './reproduce.ts'
import type { Report, ReportedRun, ReportedTest, ReportedWorld } from './types.ts'

/** By name. One that a run could not observe is absent, and is then not compared. */
export type Circumstances = Map<string, string>

export interface Change {
  fact: string
  good: string
  bad: string
}

export const NOT_SET = '(not set)'

function distinct(values: (string | undefined)[]): string {
  return [...new Set(values.flatMap((value) => value || []))].sort().join(', ')
}

function observed(facts: Record<string, string | undefined>): [string, string][] {
  return Object.entries(facts).flatMap(([name, value]) => (value ? [[name, value]] : []))
}

export function showVariable(value: GivenVariables[string] | undefined): string {
  if (!Array.isArray(value)) return value ?? NOT_SET
  return `by rank: ${value.map((each) => each ?? NOT_SET).join(', ')}`
}

export function ofRuns(
  runs: Omit<ReportedRun, 'id' | 'startedAt' | 'durationMs'>[],
): Circumstances {
  const commits = runs.map(({ commit }) =>
    commit ? `${commit.sha.slice(0, 12)}${commit.isDirty ? ' with local changes' : ''}` : undefined,
  )
  return new Map(
    observed({
      commit: distinct(commits),
      'vitest-pool-nccl': distinct(runs.map(({ poolVersion }) => poolVersion)),
      Vitest: distinct(runs.map(({ vitestVersion }) => vitestVersion || undefined)),
      Node: distinct(runs.map(({ nodeVersion }) => nodeVersion)),
    }),
  )
}

export function ofGpus(gpus: DeviceFacts[]): Circumstances {
  const models = groupBy(
    groupBy(gpus, ({ uuid }) => uuid),
    ([{ name }]) => name,
  ).map((copies) => `${copies.length} × ${copies[0][0].name}`)
  return new Map(
    observed({
      GPU: distinct(models) || 'none',
      'compute capability': distinct(gpus.map(({ computeCapability }) => computeCapability)),
      driver: distinct(gpus.map(({ driverVersion }) => driverVersion)),
      CUDA: distinct(gpus.map(({ cudaVersion }) => cudaVersion)),
      fabric: distinct(gpus.map(({ fabric }) => fabric?.state)),
    }),
  )
}

/** The hardware under a world, which no rerun can change. */
export function ofMachine({ ranks, gpus }: ReportedWorld): Circumstances {
  if (ranks.length === 0) return gpus.length > 0 ? ofGpus(gpus) : new Map()
  const nodes = new Set(ranks.map(({ host }) => host)).size
  return new Map([
    ...ofGpus(ranks.flatMap(({ device }) => (device.kind === 'cuda' ? device : []))),
    ['nodes', `${nodes}`],
  ])
}

/** The timeout and pytest's arguments, which a rerun cannot move. */
export function ofCommand({ setup: { command, pytest } }: ReportedWorld): Circumstances {
  const seconds = command?.timeoutSeconds ?? undefined
  return new Map(
    observed({
      timeout: command && (seconds === undefined ? 'the default' : `${seconds} s`),
      "pytest's arguments": pytest && (pytest.args.join(' ') || 'none'),
    }),
  )
}

export function ofWorld(world: ReportedWorld): Circumstances {
  const { backend, size, sharing, ranks, setup, pytest } = world
  const libraries = ranks.map(({ library: { version, path } }) => path && `${version} (${path})`)
  const named = setup.matrix?.axes.filter(({ kind }) => kind === 'named') ?? []
  return new Map([
    ...observed({
      backend: backend ?? undefined,
      library: (backend === 'nccl' && distinct(libraries)) || (setup.library ?? undefined),
    }),
    ...ofMachine(world),
    ...(pytest ? ofPrograms([pytest]) : []),
    ...observed({
      Python: pytest?.pythonVersion,
      pytest: pytest?.version,
      forked: pytest?.isForked?.toString(),
    }),
    ...observed({
      'virtual GPUs': world.virtualGpus
        ? describeLeased(world)
        : world.gpus.length > 0
          ? 'none'
          : undefined,
      'world size': `${size}`,
      sharing: backend ? sharing : undefined,
      checkCalls: `${setup.checkCalls}`,
      races: `${setup.races ?? 0}`,
      sanitize: `${setup.sanitize ?? false}`,
      lane: setup.lane ?? 'none',
    }),
    ...ofCommand(world),
    ...named.map(({ name, value }): [string, string] => [`axis ${name}`, value]),
    ...Object.entries(setup.variables)
      .filter(([name]) => !isIncidental(name))
      .map(([name, value]): [string, string] => [`variable ${name}`, showVariable(value)]),
  ])
}

function ofPrograms(
  programs: Pick<PytestFacts, 'libraries' | 'transports' | 'torch'>[],
): [string, string][] {
  const libraries = programs.flatMap((program) =>
    program.libraries.map(({ version, path }) => `${version} (${path})`),
  )
  return observed({
    "programs' library": programs.length > 0 ? distinct(libraries) || 'none' : undefined,
    "programs' transport": distinct(programs.flatMap(({ transports }) => transports)),
    PyTorch: distinct(programs.map(({ torch }) => torch?.version)),
    'NCCL that PyTorch was built with': distinct(
      programs.map(({ torch }) => torch?.builtWithNccl ?? undefined),
    ),
  })
}

export function ofTest({ groups, programs }: ReportedTest): Circumstances {
  const ofGroups = groups.flatMap(({ name, backend }) =>
    observed({
      [`backend of group '${name}'`]: describeBackendType(backend),
      [`transport of group '${name}'`]: backend.transports.join(', '),
      ...Object.fromEntries(
        CAPABILITY_NAMES.map((each) => [
          `${each} of group '${name}'`,
          `${backend.capabilities[each]}`,
        ]),
      ),
    }),
  )
  return new Map([...ofPrograms(programs), ...ofGroups])
}

export function worldOf({ worlds }: Report, id: number | null): ReportedWorld | undefined {
  return worlds.find((world) => world.id === id)
}

export function findChanges(good: Circumstances, bad: Circumstances): Change[] {
  return [...new Set([...good.keys(), ...bad.keys()])].flatMap((fact) => {
    const absent = fact.startsWith('variable ') ? NOT_SET : undefined
    const [before, after] = [good.get(fact) ?? absent, bad.get(fact) ?? absent]
    return before !== undefined && after !== undefined && before !== after
      ? { fact, good: before, bad: after }
      : []
  })
}
