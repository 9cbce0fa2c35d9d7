import { libraryOf } from '../../../engine/report/reproduce.ts'
import { knownVariables } from '../../../shared/machine/variables.ts'
import type { Recurrence } from '../rerun/rerun.ts'
import { type Investigation, notReproduced } from './blame.ts'
import type { Conclusion } from './conclusion.ts'
import { applyMoves } from './factors.ts'
import { findSmallest } from './search.ts'

type Switch = readonly [name: string, value: string]

/** Each turns a feature off or fixes a choice. Of two with one name, the first is the more cautious. */
const SWITCHES: Switch[] = [
  ['NCCL_P2P_DISABLE', '1'],
  ['NCCL_SHM_DISABLE', '1'],
  ['NCCL_NVLS_ENABLE', '0'],
  ['NCCL_CUMEM_ENABLE', '0'],
  ['NCCL_CUMEM_HOST_ENABLE', '0'],
  ['NCCL_GIN_ENABLE', '0'],
  ['NCCL_WIN_ENABLE', '0'],
  ['NCCL_MNNVL_ENABLE', '0'],
  ['NCCL_IB_DISABLE', '1'],
  ['NCCL_ALGO', 'Ring'],
  ['NCCL_ALGO', 'Tree'],
  ['NCCL_PROTO', 'Simple'],
  ['NCCL_PROTO', 'LL'],
]

function spell(switches: Switch[]): string[] {
  return switches.map(([name, value]) => `${name}=${value}`)
}

/** Those that the library which the rerun loaded knows, and that were not in effect already. */
function switchesWorthTrying({ trials, base }: Investigation): Switch[] {
  const worlds = trials.resultsOf(base)[0]?.report?.worlds ?? []
  const library = worlds.map(libraryOf).find(Boolean)
  const known = library ? knownVariables(library) : []
  if (known.length === 0)
    console.error('No NCCL library could be asked which switches it knows, so all are tried.')
  const inEffect = worlds.map(({ ranks, setup }) => ({ ...setup.variables, ...ranks[0]?.env }))
  return SWITCHES.filter(
    ([name, value]) =>
      (known.length === 0 || known.includes(name)) &&
      !inEffect.some((variables) => variables[name] === value),
  )
}

/** The switches of NCCL's that make the failure go away, alone or else together. */
export async function findCures(investigation: Investigation): Promise<Conclusion> {
  const { failure, trials, base, runs } = investigation
  const observe = (switches: Switch[], times: number): Promise<Recurrence> => {
    const variables = Object.fromEntries(SWITCHES.filter((each) => switches.includes(each)))
    const label = switches.length > 0 ? `with ${spell(switches).join(' ')}` : 'as in the report'
    return trials.observe(failure, applyMoves(base, [{ variables }]), label, times)
  }
  const cures = async (switches: Switch[]): Promise<boolean> =>
    (await observe(switches, 1)) === 'pass' && (await observe(switches, runs)) === 'pass'
  const asReported = await observe([], runs)
  if (asReported !== 'fail') return notReproduced(asReported, runs)

  const candidates = switchesWorthTrying(investigation)
  const found: Switch[][] = []
  for (const each of candidates) if (await cures([each])) found.push([each])
  const compatible = candidates.filter(
    (each) => candidates.find(([name]) => name === each[0]) === each,
  )
  if (found.length === 0 && compatible.length > 1 && (await cures(compatible)))
    found.push((await findSmallest(compatible, cures)).subset)
  // The failure must still be there without them, or it has only gone away by itself.
  if (found.length > 0) await observe([], runs + 1)

  const tried = spell(candidates)
  return found.length > 0
    ? { outcome: 'cured', cures: found.map(spell), tried }
    : {
        outcome: 'unexplained',
        reason: `No switch cures it, alone or together. Tried: ${tried.join(' ')}`,
        unmoved: [],
      }
}
