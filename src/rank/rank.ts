import { loadAddon } from '../shared/addon/load.ts'
import type { Addon } from '../shared/addon/types.ts'
import type { BackendActivity } from '../shared/protocol/messages/backend.ts'
import type { RankConfig } from '../shared/protocol/messages/lifecycle.ts'
import type { ParentLink, RankMethods } from '../shared/protocol/messages/methods.ts'
import { asDone, BackendStarter } from './backend.ts'
import { Activity } from './comm/activity.ts'
import type { Context } from './comm/context.ts'
import { Membership } from './comm/groups/membership.ts'
import type { Owner } from './comm/owner.ts'
import { connectToParent } from './parent-link.ts'
import { Launcher } from './programs/launcher.ts'
import { Clock } from './vitest/clock.ts'
import { forgetModules } from './vitest/modules.ts'
import { Progress } from './vitest/progress.ts'

// Vitest replaces it with one that throws.
const exit = process.exit.bind(process)

/** This process as a rank: its link to the parent, and what the parent has had it start. */
export class Rank {
  readonly config: RankConfig
  readonly addon: Addon
  readonly parent: ParentLink
  readonly activity = new Activity()
  readonly clock = new Clock()
  readonly progress: Progress
  readonly launcher: Launcher
  /** The fixtures' groups, by key. */
  readonly fixtureGroups = new Map<string, Membership>()
  context: Context | undefined
  /** Owns what file-scoped fixtures make. */
  fileOwner: Owner | undefined

  readonly #backend = new BackendStarter(this)

  constructor(config: RankConfig, onVitestMessage: (message: unknown) => void) {
    this.config = config
    this.addon = loadAddon(config.binaries.addon)
    this.parent = connectToParent(this.#handlers(onVitestMessage))
    this.parent.tell('hello', process.pid)
    this.progress = new Progress(this.parent, this.clock)
    this.launcher = new Launcher({
      config,
      parent: this.parent,
      activity: this.activity,
      stopClock: () => this.clock.stopForTimedWork(),
      environment: () => this.#backend.userEnvironment(),
    })
  }

  get started(): Context {
    if (!this.context) throw new Error('The backend has not started on this rank.')
    return this.context
  }

  get backendActivity(): BackendActivity {
    return { busyOn: this.context?.communicators.busyOn, kernel: this.activity.kernel }
  }

  #handlers(vitest: (message: unknown) => void): RankMethods {
    return {
      vitest,
      forgetModules,
      ping: () => this.backendActivity,
      parentWasSuspended: (durationMs) => this.clock.setBack(durationMs),
      loadLibrary: (request) => asDone(async () => this.#backend.loadLibrary(request)),
      learnGpus: (gpus, own) => this.#backend.learnGpus(gpus, own),
      prepareGpu: () => this.#backend.prepareGpu(),
      startDevice: () =>
        asDone(async () => {
          this.context = await this.#backend.startDevice()
          return this.context.facts
        }),
      learnSharing: (sharing) => {
        this.started.sharing = sharing
      },
      makeUniqueId: () => asDone(() => this.started.engine.makeUniqueId()),
      connect: (id, ranks, uniqueId) =>
        asDone(() => this.started.communicators.connect(id, ranks, uniqueId)),
      split: (parent, child, ranks, request) =>
        asDone(() => this.started.communicators.split(parent, child, ranks, request)),
      close: (ids, refusal) => this.started.communicators.close(ids, refusal),
      assignFixtureGroup: ({ key, name }, id) => {
        this.#backend.restoreLogVariables()
        const communicator = this.started.communicators.get(id)
        this.fixtureGroups.get(key)?.end('replaced', false)
        if (communicator)
          this.fixtureGroups.set(key, new Membership(this.started, name, communicator))
      },
      examineProgram: (options) => this.launcher.examine(options),
      stopProgram: () => this.launcher.stop(),
      exit: () => {
        if (this.#backend.hasTouchedGpu) this.addon.skipLibraryTeardown()
        exit(0)
      },
    }
  }
}
