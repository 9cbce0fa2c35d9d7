import {
  findChanges,
  ofMachine,
  ofRuns,
  showVariable,
} from '../../../engine/report/circumstances.ts'
import { isIncidental, quoteWord } from '../../../engine/report/reproduce.ts'
import type { Report, ReportedWorld } from '../../../engine/report/types.ts'
import type { Overrides } from '../../../shared/options/overrides.ts'
import { readVariables } from '../../../shared/options/resolve.ts'
import { isMasked } from '../../../shared/parsers/secrets.ts'
import { splitSelectors } from '../../../shared/pytest/selectors.ts'
import { indentedTable, printable } from '../../../shared/text.ts'
import { admitLibrary, admitVariable, describeLibrary, type Permissions } from './admission.ts'
import type { ThisMachine } from './this-machine.ts'

/** A report's world, as nearly as this machine can be made to match it. */
export interface Replica {
  overrides: Overrides
  /** The fact, its value there and here, and what the rerun does about it. */
  differences: string[][]
}

function replicateVariables(
  { setup }: ReportedWorld,
  here: ThisMachine,
  permissions: Permissions,
  replica: Replica,
): void {
  const [there, own] = [
    new Map(Object.entries(setup.variables)),
    new Map(Object.entries(here.variables)),
  ]
  for (const name of [...new Set([...there.keys(), ...own.keys()])].sort()) {
    const values = [showVariable(there.get(name)), showVariable(own.get(name))]
    if (isIncidental(name) || values[0] === values[1]) continue
    // One that is set only here may be the user's experiment.
    const admission = there.has(name)
      ? admitVariable(name, there.get(name), here, permissions)
      : { value: undefined }
    const value = 'value' in admission ? admission.value : undefined
    if (value !== undefined) replica.overrides.variables[name] = value
    const action =
      'refusal' in admission
        ? `not taken: ${admission.refusal}`
        : value === undefined
          ? 'kept'
          : 'taken from the report'
    replica.differences.push([`variable ${name}`, ...values, action])
  }
}

function refuseMasked(words: string[]): void {
  if (words.some(isMasked))
    throw new Error(
      `The report masks a secret in ${words.map(quoteWord).join(' ')}, so that cannot be run again. Put the secret back into the failure's Reproduce: line, and run that. A secret that the program takes from a variable needs no such step.`,
    )
}

/** An interpreter is code, and pytest's arguments can load any. A config supplies its own arguments. */
function replicatePytest(
  { setup }: ReportedWorld,
  here: ThisMachine,
  { isTrusted }: Permissions,
  replica: Replica,
): void {
  const { python = null, args = [], mpi = false } = setup.pytest ?? {}
  const action = isTrusted
    ? 'taken from the report'
    : 'not taken: it could load code, so it needs --trust'
  if (python !== null && python !== here.python) {
    // One that is named here is the user's choice.
    const isChosen = readVariables(process.env).python !== undefined
    replica.differences.push(['python', python, here.python, isChosen ? 'kept' : action])
    if (isTrusted && !isChosen) replica.overrides.options.python = python
  }
  if (!setup.command) return
  const { selectors, others } = splitSelectors(args)
  const taken = isTrusted ? args : selectors
  refuseMasked(taken)
  const note = (fact: string, words: string[], what: string): void => {
    if (words.length > 0)
      replica.differences.push([fact, words.map(quoteWord).join(' '), 'none', what])
  }
  note("pytest's selectors", selectors, 'taken from the report')
  note("pytest's arguments", others, action)
  replica.overrides.options.pytest = { args: taken, mpi }
}

/** `chosen` are the user's own flags, which beat the report. */
export async function replicate(
  report: Report,
  world: ReportedWorld,
  here: ThisMachine,
  permissions: Permissions,
  chosen: Overrides['options'],
): Promise<Replica> {
  const { size: worldSize, backend, setup } = world
  refuseMasked(setup.command?.program ?? [])
  const there = new Map([...ofMachine(world), ...ofRuns(report.runs)])
  // Programs load the library option's NCCL on any backend.
  const usesNccl = (chosen.backend ?? backend) !== 'host' || setup.library !== null
  const admission =
    chosen.library || !usesNccl
      ? { value: chosen.library }
      : await admitLibrary(world, here, permissions)
  const library = 'value' in admission ? admission.value : undefined
  const replica: Replica = {
    overrides: {
      options: {
        worldSize,
        backend: backend ?? setup.backend,
        sharing: setup.sharing,
        checkCalls: setup.checkCalls,
        ...(setup.virtualGpus !== undefined && { virtualGpus: setup.virtualGpus }),
        ...(setup.fork !== undefined && { fork: setup.fork }),
        ...(setup.ranksSeed !== undefined && { seed: setup.ranksSeed }),
        races: setup.races ?? 0,
        sanitize: setup.sanitize ?? false,
        library,
        ...chosen,
      },
      variables: {},
      axes: {},
    },
    differences: findChanges(there, here.circumstances).map(({ fact, good, bad }) => [
      fact,
      good,
      bad,
    ]),
  }

  const [own] = here.libraries
  const libraries = [describeLibrary(world), own ? `${own.version} (${own.path})` : 'none found']
  if (usesNccl && libraries[0] && (libraries[0] !== libraries[1] || chosen.library)) {
    const action = 'refusal' in admission ? `not taken: ${admission.refusal}` : `using ${library}`
    replica.differences.push(['library', `${libraries[0]}`, `${libraries[1]}`, action])
  }
  if (backend && chosen.backend && chosen.backend !== backend)
    replica.differences.push(['backend', backend, chosen.backend, 'as you asked'])
  if (setup.command?.cluster && !process.env.SLURM_JOB_ID)
    replica.differences.push(['cluster', 'slurm', 'none', 'not taken: this is no Slurm job'])
  replicatePytest(world, here, permissions, replica)
  replicateVariables(world, here, permissions, replica)
  return replica
}

export function describeDifferences({ differences }: Replica): string {
  if (differences.length === 0)
    return "This machine does not differ from the report's in anything that it records."
  const table = indentedTable([['', 'there', 'here'], ...differences])
  return printable(`This machine differs from the report's:\n${table}`)
}
