// Plays recorded events into a state, in orders in which they could also have come. `npm run record` makes the traces.
import { readFileSync } from 'node:fs'
import { judge } from '../../../../src/engine/judge/judge.ts'
import { WatchedState } from '../../../../src/engine/watching/state.ts'
import { groupBy } from '../../../../src/shared/ranks.ts'

export const readTrace = (name) =>
  JSON.parse(readFileSync(new URL(`traces/${name}.json`, import.meta.url), 'utf8'))

/** The source whose own order an event keeps. Nothing, for one that must keep its place among all. */
function sourceOf([owner, event], per) {
  if (['examined', 'stopping', 'gaveUp'].includes(event.type)) return undefined
  if (per === 'rank') return owner
  // A launcher starts its children one by one, and stops one only after another has failed.
  const isLaunchers =
    ['identity', 'harness'].includes(event.type) || event.ending?.signal === 'SIGTERM'
  return isLaunchers ? undefined : event.pid
}

/** `pick` chooses which of so many sources reports next. */
function interleave(events, per, pick) {
  const result = []
  let stretch = []
  const flush = () => {
    const sources = groupBy(stretch, (each) => sourceOf(each, per))
    for (let ready = sources; ready.length > 0; ready = sources.filter(({ length }) => length > 0))
      result.push(ready[pick(ready.length)].shift())
    stretch = []
  }
  for (const each of events) {
    if (sourceOf(each, per) !== undefined) stretch.push(each)
    else {
      flush()
      result.push(each)
    }
  }
  flush()
  return result
}

/** Yields each judged round's state, and its judgement. With no `pick`, the order is the recorded one. */
export function* replay(trace, pick, decide = judge) {
  for (const { setting, rounds } of structuredClone(trace)) {
    let state
    for (const { events, given, judgedAfter } of rounds) {
      state = new WatchedState(setting, state)
      const [before, after] = [events.slice(0, judgedAfter), events.slice(judgedAfter ?? Infinity)]
      for (const each of pick ? interleave(before, setting.per, pick) : before) state.add(...each)
      if (given) {
        const round = {
          ...given,
          outcomes: new Map(given.outcomes),
          failedInBody: new Set(given.failedInBody),
        }
        yield { state, judgement: decide(state, round) }
      }
      for (const each of after) state.add(...each)
    }
  }
}
