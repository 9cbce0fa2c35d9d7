// With `node --import`, writes to $TRACE all that the judge is given in one run of vitest-nccl.

import { execFileSync } from 'node:child_process'
import { writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { WatchedState } from '../../dist/src/engine/watching/state.js'
import { Watch } from '../../dist/src/engine/watching/watch.js'

/** By what outlasts a round: a launch, or one set of a file's ranks. */
const worlds = new Map()

function roundOf(state) {
  const world = worlds.get(state.lasting) ?? { setting: state.setting, rounds: new Map() }
  const round = world.rounds.get(state) ?? { events: [] }
  worlds.set(state.lasting, world)
  world.rounds.set(state, round)
  return round
}

const { add } = WatchedState.prototype
WatchedState.prototype.add = function (owner, event, atMs) {
  if (event.type !== 'output')
    roundOf(this).events.push([owner, structuredClone(event), Math.round(atMs)])
  add.call(this, owner, event, atMs)
}

const { judge } = Watch.prototype
Watch.prototype.judge = function (given) {
  const { outcomes, failedInBody = [] } = given
  const round = roundOf(this.state)
  round.given = structuredClone({
    ...given,
    outcomes: [...outcomes],
    failedInBody: [...failedInBody],
  })
  round.judgedAfter = round.events.length
  return judge.call(this, given)
}

process.on('exit', () => {
  const all = Array.from(worlds.values(), ({ setting, rounds }) => ({
    setting,
    rounds: [...rounds.values()].filter(({ events }) =>
      events.some(([, { type }]) => type !== 'arrived'),
    ),
  }))
  const prefix = execFileSync(process.env.VITEST_NCCL_PYTHON, [
    '-c',
    'import sys; print(sys.prefix)',
  ])
  // A trace is stored, and must not depend on the machine that made it.
  const text = JSON.stringify(all)
    .replaceAll(process.cwd(), '/project')
    .replaceAll(join(import.meta.dirname, '../..'), '/vitest-pool-nccl')
    .replaceAll(`${prefix.toString().trim()}/`, '/python/')
    .replaceAll(/(\/[\w.-]+)+\/(?=third_party\/|torch\/csrc\/)/g, '/pytorch/')
  writeFileSync(process.env.TRACE, text)
})
