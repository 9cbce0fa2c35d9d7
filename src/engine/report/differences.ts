// What the ranks found or were given, and where they differ in it.

import { isMasked } from '../../shared/parsers/secrets.ts'
import { type DeviceFacts, isPerRankVariable, type RankFacts } from '../../shared/protocol/facts.ts'
import type { GivenVariables } from '../../shared/protocol/programs.ts'
import { groupBy, nameRanks, ranksOf } from '../../shared/ranks.ts'
import { NOT_SET } from './circumstances.ts'
import type { ReportedTest, ReportedWorld } from './types.ts'

export interface Fact {
  name: string
  /** One, with no ranks, if all agree. */
  values: { ranks: string; value: string }[]
  /** The ranks differ in it, and are not meant to. */
  differs: boolean
}

type Facts = Record<string, string | null | undefined>

const IDENTITIES = ['Host', 'GPU UUID']

function ofDevice({ fabric, ...device }: DeviceFacts): Facts {
  return {
    Device: device.name,
    'GPU UUID': device.uuid,
    'Compute capability': device.computeCapability,
    'Compute mode': device.isExclusive ? 'EXCLUSIVE_PROCESS' : undefined,
    Driver: device.driverVersion,
    CUDA: device.cudaVersion,
    Fabric: fabric?.clusterUuid
      ? `${fabric.state}: cluster ${fabric.clusterUuid}, clique ${fabric.cliqueId}, status ${fabric.status}`
      : fabric?.state,
  }
}

function ofRank({ host, device, library, env }: RankFacts): Facts {
  const { path, version, passedOver } = library
  return {
    Host: host,
    ...ofDevice(device),
    Library: path,
    Version: version,
    'Passed over': passedOver.join('\n') || undefined,
    ...env,
  }
}

/** An empty value, or a space at either end, would not be seen. */
function showValue(value: string | null | undefined): string {
  return typeof value === 'string' && /^$|^\s|\s$/.test(value)
    ? JSON.stringify(value)
    : (value ?? NOT_SET)
}

/** `all` has one entry for each rank, or whatever else `label` names. */
function compare(all: Facts[], label: (indexes: number[]) => string = nameRanks): Fact[] {
  const names = new Set(
    all.flatMap((facts) => Object.keys(facts).filter((name) => typeof facts[name] === 'string')),
  )
  const numbered = all.map((facts, rank) => ({ rank, facts }))
  return Array.from(names, (name) => {
    const buckets = groupBy(numbered, ({ facts }) => facts[name] ?? NOT_SET)
    return {
      name,
      values: buckets.map((bucket) => ({
        ranks: buckets.length > 1 ? label(ranksOf(bucket)) : '',
        value: showValue(bucket[0].facts[name]),
      })),
      differs: buckets.length > 1 && !IDENTITIES.includes(name) && !isPerRankVariable(name),
    }
  })
}

export function compareGiven(variables: GivenVariables): Fact[] {
  return Object.entries(variables).flatMap(([name, value]) =>
    compare([value].flat().map((each) => ({ [name]: each }))),
  )
}

/** Ranks that only run programs open no GPU, so then it has the leased ones, and the variables as given. */
export function factsOf({ ranks, gpus, setup, pytest }: ReportedWorld): Fact[] {
  // Each rank has masked its own secrets, so only the parent knows whether those differ.
  const secretsOf = (rank: number): Facts =>
    Object.fromEntries(
      Object.entries(setup.variables).flatMap(([name, values]) =>
        Array.isArray(values) && isMasked(values[rank] ?? '') ? [[name, values[rank]]] : [],
      ),
    )
  if (ranks.length > 0)
    return compare(ranks.map((each, rank) => ({ ...ofRank(each), ...secretsOf(rank) })))
  const python = pytest && {
    Python: `${pytest.pythonVersion} (${pytest.python})`,
    pytest: pytest.version,
    PyTorch: pytest.torch?.version,
    'PyTorch was built with': pytest.torch?.builtWithNccl && `NCCL ${pytest.torch.builtWithNccl}`,
    Transports: pytest.transports.join(', ') || undefined,
  }
  return [
    ...compare(gpus.map(ofDevice), (indexes) => nameRanks(indexes).replace('rank', 'GPU')),
    ...compare(python ? [python] : []),
    ...compareLibraries(pytest?.libraries ?? []),
    ...compareGiven(setup.variables),
  ]
}

function compareLibraries(libraries: ReportedTest['programs'][number]['libraries']): Fact[] {
  return compare(
    libraries.map(({ path, version }) => ({ Library: `${version} (${path || 'linked in'})` })),
    () => '',
  )
}

/** How the programs of one test differed among its ranks. */
export function differencesOfPrograms({ programs }: ReportedTest): Fact[] {
  return programs
    .flatMap(({ variables = {}, libraries }) => [
      ...compareGiven(variables),
      ...compareLibraries(libraries),
    ])
    .filter(({ differs }) => differs)
}

/** `The ranks differ in NCCL_ALGO: Ring on rank 0; Tree on rank 1` */
export function describeDifference({ name, values }: Fact): string {
  const each = values.map(({ ranks, value }) => (ranks ? `${value} on ${ranks}` : value))
  return `The ranks differ in ${name}: ${each.join('; ')}`
}
