import {
  type Change,
  findChanges,
  ofCommand,
  ofMachine,
  ofRuns,
  showVariable,
} from '../../../engine/report/circumstances.ts'
import { isIncidental } from '../../../engine/report/reproduce.ts'
import type { Report, ReportedWorld } from '../../../engine/report/types.ts'
import type { Overrides } from '../../../shared/options/overrides.ts'
import {
  type Admission,
  admitLibrary,
  admitVariable,
  describeLibrary,
  type Permissions,
} from '../rerun/admission.ts'
import type { ThisMachine } from '../rerun/this-machine.ts'

/** A change to a rerun. `undefined` takes back what an earlier one said. */
export type Move = Partial<{ [Part in keyof Overrides]: Partial<Overrides[Part]> }>

export interface Factor extends Change {
  toGood: Move
  toBad: Move
}

export interface Unmoved extends Change {
  reason: string
}

export interface Side {
  report: Report
  world: ReportedWorld
}

export function applyMoves(base: Overrides, moves: Move[]): Overrides {
  const merge = (part: keyof Overrides): unknown =>
    Object.assign({}, base[part], ...moves.map((move) => move[part]))
  return {
    options: merge('options'),
    variables: merge('variables'),
    axes: merge('axes'),
  } as Overrides
}

/** A named axis moves as one, along with all that it sets. */
function axisFactors(good: ReportedWorld, bad: ReportedWorld): (Factor & { sets: string[] })[] {
  return (bad.setup.matrix?.axes ?? []).flatMap(({ name, kind, value, sets }) => {
    const before = good.setup.matrix?.axes.find((axis) => axis.name === name)?.value ?? value
    if (kind !== 'named' || before === value) return []
    const leftToIt = Object.fromEntries(sets.map((each) => [each, undefined]))
    const to = (chosen: string): Move => ({
      options: leftToIt,
      variables: leftToIt,
      axes: { [name]: chosen },
    })
    return {
      fact: `axis ${name}`,
      good: before,
      bad: value,
      toGood: to(before),
      toBad: to(value),
      sets,
    }
  })
}

function optionFactors(good: ReportedWorld, bad: ReportedWorld): [string, Factor][] {
  const read = ({ size, backend, setup }: ReportedWorld): Overrides['options'] => ({
    worldSize: size,
    backend: backend ?? undefined,
    sharing: setup.sharing,
    checkCalls: setup.checkCalls,
  })
  return (['worldSize', 'backend', 'sharing', 'checkCalls'] as const).flatMap((name) => {
    const [before, after] = [read(good)[name], read(bad)[name]]
    if (before === after || before === undefined || after === undefined) return []
    const moves = { toGood: { options: { [name]: before } }, toBad: { options: { [name]: after } } }
    return [
      [
        name,
        {
          fact: name === 'worldSize' ? 'world size' : name,
          good: `${before}`,
          bad: `${after}`,
          ...moves,
        },
      ],
    ]
  })
}

function admitted<T>(
  change: Change,
  sides: Admission<T>[],
  to: (value: T) => Move,
): Factor | Unmoved {
  const reason = [
    ...new Set(sides.flatMap((side) => ('refusal' in side ? side.refusal : []))),
  ].join('; ')
  const [toGood, toBad] = sides.flatMap((side) => ('value' in side ? to(side.value) : []))
  return toGood && toBad ? { ...change, toGood, toBad } : { ...change, reason }
}

function variableFactors(
  worlds: ReportedWorld[],
  here: ThisMachine,
  permissions: Permissions,
): [string, Factor | Unmoved][] {
  const sides = worlds.map(({ setup }) => new Map(Object.entries(setup.variables)))
  return [...new Set(sides.flatMap((side) => [...side.keys()]))].sort().flatMap((name) => {
    const [good = '', bad = ''] = sides.map((side) => showVariable(side.get(name)))
    if (good === bad || isIncidental(name)) return []
    const admissions = sides.map((side) => admitVariable(name, side.get(name), here, permissions))
    return [
      [
        name,
        admitted({ fact: `variable ${name}`, good, bad }, admissions, (value) => ({
          variables: { [name]: value },
        })),
      ],
    ]
  })
}

async function libraryFactor(
  worlds: ReportedWorld[],
  here: ThisMachine,
  permissions: Permissions,
): Promise<[string, Factor | Unmoved][]> {
  const [good, bad] = worlds.map(describeLibrary)
  if (good === bad || worlds.some(({ backend }) => backend === 'host')) return []
  const change = { fact: 'library', good: good ?? 'not named', bad: bad ?? 'not named' }
  const admissions = await Promise.all(
    worlds.map((world) => admitLibrary(world, here, permissions)),
  )
  const [before, after] = admissions.map((admission) => 'value' in admission && admission.value)
  if (before && before === after)
    return [['library', { ...change, reason: 'this machine has one copy of that release' }]]
  return [['library', admitted(change, admissions, (library) => ({ options: { library } }))]]
}

/** What differs between two worlds, parted into what a rerun here can move and what it cannot. */
export async function findFactors(
  good: Side,
  bad: Side,
  here: ThisMachine,
  permissions: Permissions,
  pinned: Overrides['options'],
): Promise<{ factors: Factor[]; unmoved: Unmoved[] }> {
  const worlds = [good.world, bad.world]
  const axes = axisFactors(good.world, bad.world)
  const others = [
    ...(await libraryFactor(worlds, here, permissions)),
    ...optionFactors(good.world, bad.world),
    ...variableFactors(worlds, here, permissions),
  ]
    .filter(([name]) => !axes.some(({ sets }) => sets.includes(name)))
    .map(([name, each]): Factor | Unmoved =>
      name in pinned
        ? { fact: each.fact, good: each.good, bad: each.bad, reason: 'you chose it' }
        : each,
    )
  const belongTo = (owner: string, changes: Change[]): Unmoved[] =>
    changes.map((change) => ({ ...change, reason: `it belongs to ${owner}` }))
  const fixed = [
    ...belongTo('the machine', findChanges(ofMachine(good.world), ofMachine(bad.world))),
    ...belongTo('the command line', findChanges(ofCommand(good.world), ofCommand(bad.world))),
    ...belongTo('the checkout', findChanges(ofRuns(good.report.runs), ofRuns(bad.report.runs))),
  ]
  return {
    factors: [...axes, ...others.filter((each) => 'toGood' in each)],
    unmoved: [...others.filter((each) => 'reason' in each), ...fixed],
  }
}
