import { hostname } from 'node:os'
import { type Addon, toFailure } from '../shared/addon/types.ts'
import { packageVersion } from '../shared/package.ts'
import { maskSecrets } from '../shared/parsers/secrets.ts'
import { loadLibrary } from '../shared/machine/library.ts'
import { addManagementFacts } from '../shared/machine/nvml.ts'
import { variablesInEffect } from '../shared/machine/variables.ts'
import { GrowingFile } from '../shared/process/growing-file.ts'
import type { LibraryFacts, RankFacts } from '../shared/protocol/facts.ts'
import type { Done, LibraryRequest } from '../shared/protocol/messages/backend.ts'
import type { RankConfig } from '../shared/protocol/messages/lifecycle.ts'
import type { ParentLink } from '../shared/protocol/messages/methods.ts'
import type { Activity } from './comm/activity.ts'
import type { Context } from './comm/context.ts'
import { Communicators } from './comm/groups/communicators.ts'

export interface Basics {
  config: RankConfig
  addon: Addon
  parent: ParentLink
  activity: Activity
}

/** A backend's failure goes to the parent as data, since it is the parent that asked for the work. */
export async function asDone<T>(work: () => Promise<T>): Promise<Done<T>> {
  try {
    return { value: await work() }
  } catch (error) {
    return { failure: toFailure(error) }
  }
}

/** Starts a rank's backend in two steps, so that the parent can compare the libraries in between. */
export class BackendStarter {
  hasTouchedGpu = false

  readonly #basics: Basics
  #loaded:
    | { request: LibraryRequest; library: LibraryFacts; env: Record<string, string> }
    | undefined
  #gpu = ''
  #displaced: NodeJS.ProcessEnv = {}

  constructor(basics: Basics) {
    this.#basics = basics
  }

  loadLibrary(request: LibraryRequest): LibraryFacts {
    const { addon, config } = this.#basics
    const env = maskSecrets(variablesInEffect(this.userEnvironment(), request.userVariables))
    for (const [name, value] of Object.entries(request.logging ?? {})) {
      if (process.env[name] || !(name in this.#displaced)) this.#displaced[name] = process.env[name]
      process.env[name] = value
    }
    const library =
      request.type === 'nccl'
        ? loadLibrary(addon, request.library)
        : { path: config.binaries.addon, version: packageVersion(), passedOver: [] }
    this.#loaded = { request, library, env }
    return library
  }

  learnGpus(gpus: string[], own: string): void {
    process.env.CUDA_VISIBLE_DEVICES = gpus.join()
    if (this.#loaded) this.#loaded.env.CUDA_VISIBLE_DEVICES = gpus.join()
    this.#gpu = own
  }

  prepareGpu(): void {
    // Adding a variable while another thread reads one can crash, and changing one cannot.
    for (const name of ['NCCL_DEBUG', 'NCCL_DEBUG_SUBSYS', 'NCCL_DEBUG_FILE'].filter(
      (each) => !(each in process.env),
    )) {
      this.#displaced[name] = undefined
      process.env[name] = ''
    }
    this.hasTouchedGpu = true
    this.#basics.addon.prepareGpu(this.#gpu)
  }

  async startDevice(): Promise<Context> {
    if (!this.#loaded) throw new Error('The device was started before the library was loaded.')
    const { config, addon, parent, activity } = this.#basics
    const { request, library, env } = this.#loaded
    const engine =
      request.type === 'nccl'
        ? new addon.Engine('nccl', library.path, this.#gpu)
        : new addon.Engine('host', config.address)
    this.hasTouchedGpu ||= request.type === 'nccl'
    const { device, stream } = await engine.start()
    // The driver unmaps its page of small blocks with the last of them, which every test would pay for.
    if (request.type === 'nccl') engine.allocate(1, false)
    const facts: RankFacts = {
      rank: config.rank,
      host: hostname(),
      device: addManagementFacts(addon, device),
      library,
      env,
    }
    const log =
      request.logging && new GrowingFile(request.logging.NCCL_DEBUG_FILE.replaceAll('%%', '%'))
    const communicators = new Communicators(engine, parent, config.rank, log)
    return {
      facts,
      stream,
      engine,
      parent,
      activity,
      communicators,
      sharing: 'none',
      checkCalls: config.checkCalls,
    }
  }

  userEnvironment(): NodeJS.ProcessEnv {
    return Object.fromEntries(
      Object.entries({ ...process.env, ...this.#displaced }).filter(
        ([, value]) => value !== undefined,
      ),
    )
  }

  /** NCCL has read them for good once it has made a communicator. A test's children get the user's. */
  restoreLogVariables(): void {
    for (const [name, value] of Object.entries(this.#displaced)) {
      if (value === undefined) Reflect.deleteProperty(process.env, name)
      else process.env[name] = value
    }
    this.#displaced = {}
  }
}
