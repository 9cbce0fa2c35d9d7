import type { Stream } from '../../shared/process/process-tree.ts'
import type { Call, SentCall } from '../../shared/protocol/calls.ts'
import type { FixtureGroup } from '../../shared/protocol/messages/backend.ts'
import type { HookName } from '../../shared/protocol/messages/lifecycle.ts'
import type { ParentMethods } from '../../shared/protocol/messages/methods.ts'
import type { ProgramRecord } from '../../shared/protocol/programs.ts'
import type { Barrier } from './barrier.ts'
import type { Round, WorldParts } from './round.ts'

/** Whoever is using the world at present. */
export interface WorldListener {
  onVitestMessage(rank: number, message: unknown, reply: (message: unknown) => void): void
  /** `source` is a rank, or the name of a process that is none. */
  onLines(source: number | string, stream: Stream, text: string): void
  /** Rank 0 has entered hooks of this kind, or left them. */
  onHook(hook: HookName | undefined): void
  onProgram(record: ProgramRecord): void
  sharedDir(): string
}

/** A world as its ranks' messages see it. The round and the listener change as it goes on. */
export interface Recipients extends WorldParts {
  barrier: Barrier
  round: Round
  listener: WorldListener
  /** Starts the backend if it has not started, and then opens `group`. */
  start(group?: FixtureGroup): Promise<void>
}

/** Routes each message of one rank to the part of the world that deals with it. */
export function handlersFor(rank: number, world: Recipients): ParentMethods {
  const withMembers = (call: SentCall): Call => ({
    ...call,
    group: world.groups.labelOf(call.group),
  })
  return {
    vitest: (message) =>
      world.listener.onVitestMessage(rank, message, (reply) =>
        world.processes.link(rank).tell('vitest', reply),
      ),
    hello: (pid) => {
      world.processes.pids[rank] = pid
    },
    step: (step) => {
      world.stepTimers.begin(rank, step)
      if (rank === 0) world.listener.onHook(step.hook)
      world.round.onProgress()
    },
    sync: (arrival) => {
      world.stepTimers.begin(rank, undefined)
      if (rank === 0) world.listener.onHook(undefined)
      world.round.arrive(rank, arrival.outcome)
      return world.barrier.arrive(rank, arrival)
    },
    failed: (phase, outcome) => world.round.fail(rank, phase, outcome),
    mayExpire: () => world.stepTimers.expectExpiry(rank),
    expired: (expiry) => world.round.timeouts.onExpiry(rank, expiry),
    needDevice: () => world.start(),
    needGroup: (group) => world.start(group),
    needSharedDir: () => world.listener.sharedDir(),
    survey: () => ({
      world: world.facts,
      capabilities: world.groups.infos
        .of(world.groups.fixtureGroupId('world'))
        .map(({ capabilities }) => capabilities),
    }),
    communicatorInfo: (communicator, info) => world.groups.infos.set(communicator, rank, info),
    held: (group) => world.round.log.noteGroup(world.groups.labelOf(group)),
    clear: (call, payload) => world.round.clear(rank, withMembers(call), payload),
    record: (call) => world.round.record(rank, withMembers(call)),
    recordAlone: (call) => {
      world.round.log.add(rank, withMembers(call), 'cleared')
      world.round.onProgress()
    },
    backendFailed: (communicator, failure) =>
      world.round.backendFailed(rank, communicator, failure),
    watched: (events) => world.launches.onEvents(rank, events),
    programEnded: (report) => world.launches.ended(rank, report),
    release: (communicator, isReusable) => world.groups.release(rank, communicator, isReusable),
    abort: (communicator, group, { busyOn }) =>
      world.round.abort(communicator, { type: 'aborted', group, rank }, busyOn === communicator),
  }
}
