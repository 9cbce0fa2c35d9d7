// Messages about the backend: starting it, opening communicators, and checking calls.

import type { BackendFailure, Refusal, SentCall, SentLabel } from '../calls.ts'
import type {
  BackendType,
  Capabilities,
  CommunicatorInfo,
  LibraryFacts,
  RankFacts,
  SharingInEffect,
  WorldFacts,
} from '../facts.ts'
import type { LaunchGrant } from '../programs.ts'

export interface BackendActivity {
  /** The communicator on which the native thread is working. */
  busyOn: number | undefined
  /** The kernel that it is running. Nothing but SIGKILL ends one. */
  kernel?: string | undefined
}

/** The group behind a fixture. It is made anew whenever a test has ended it. */
export interface FixtureGroup {
  key: string
  name: string
  ranks: number[]
}

export interface SplitRequest {
  color: number | null
  key: number
  /** For a communicator that is lent to users' code. */
  isBlocking?: boolean
}

export interface Clearance {
  /** Every member's payload, in group order. */
  payloads?: unknown[]
  /** This rank's new communicator, if it is a member. */
  communicator?: number
  launch?: LaunchGrant
}

export type OrRefusal<T> = T | { refusal: Refusal }

export interface LibraryRequest {
  type: BackendType
  library: string | undefined
  /** The names in the user's `env`, which are reported along with NCCL's and CUDA's. */
  userVariables: string[]
  /** The variables that send NCCL's log to a file of the pool's. */
  logging: { NCCL_DEBUG: string; NCCL_DEBUG_SUBSYS: string; NCCL_DEBUG_FILE: string } | undefined
}

export type Done<T = void> = { value: T } | { failure: BackendFailure }

export interface ParentBackendMethods {
  needDevice(): Promise<void>
  needGroup(group: FixtureGroup): Promise<void>
  /** The world, and each rank's capabilities in its group if that has started. */
  survey(): { world: WorldFacts; capabilities: Capabilities[] }
  /** A group that the running test has made or looked at, even if it makes no call on it. */
  held(group: SentLabel): void
  communicatorInfo(communicator: number, info: CommunicatorInfo): void
  clear(call: SentCall, payload: unknown): Promise<OrRefusal<Clearance>>
  /** A call that goes to the backend without waiting to be cleared. */
  record(call: SentCall): void
  /** A call on a single-rank group, which has nobody to agree with. */
  recordAlone(call: SentCall): void
  /** The backend failed. The answer is a refusal if that was another rank's doing. */
  backendFailed(
    communicator: number,
    failure: BackendFailure | undefined,
  ): Promise<Refusal | undefined>
  release(communicator: number, isReusable: boolean): void
  abort(communicator: number, name: string, activity: BackendActivity): Promise<void>
}

export interface RankBackendMethods {
  loadLibrary(request: LibraryRequest): Promise<Done<LibraryFacts>>
  /** The world now holds these GPUs, and this rank is to use `own`. */
  learnGpus(gpus: string[], own: string): void
  /** A test is sure to need it soon. */
  prepareGpu(): void
  startDevice(): Promise<Done<RankFacts>>
  learnSharing(sharing: SharingInEffect): void
  makeUniqueId(): Promise<Done<Uint8Array>>
  connect(communicator: number, ranks: number[], uniqueId: Uint8Array): Promise<Done>
  split(parent: number, child: number, ranks: number[], request: SplitRequest): Promise<Done>
  assignFixtureGroup(group: FixtureGroup, communicator: number): void
  /** With a refusal it is an abort, and calls in flight end with that refusal. */
  close(communicators: number[], refusal: Refusal | undefined): Promise<void>
}
