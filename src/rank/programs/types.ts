import type { Per, WorldOptions } from '../../shared/options/types.ts'
import type {
  ProgramCase,
  ProgramGroup,
  ProgramLibrary,
  TorchFacts,
} from '../../shared/protocol/programs.ts'

export interface LaunchOptions {
  /** `'node'` runs it once on each node, for a program that starts its own ranks. @default 'rank' */
  per?: Per
  /** On top of the rank's own variables. `undefined` removes one. */
  env?: WorldOptions['env']
  cwd?: string | URL
  /** A command put before the program's own. */
  wrap?: WorldOptions['wrap']
  /** Milliseconds, on a clock of its own. The test's stops meanwhile. @default 120000 */
  timeout?: number
  /** Milliseconds that it gets on the other ranks after it has failed on one. @default 5000 */
  grace?: number
  /** `false` resolves whatever the program's status, for the test to judge. @default true */
  reject?: boolean
  /** `'own'` lets the program load any libnccl, and not only that of the `library` option. */
  library?: 'own'
  /** `{junit}` in the arguments and in `env` becomes a file for each rank, whose cases are reported. */
  junit?: boolean
  /** `false` leaves its calls unwatched. By default, the pool's option of this name holds. */
  checkCalls?: boolean
  /** Where ranks share GPUs, it sees one device for each. By default the pool's option, else `true`. */
  virtualGpus?: boolean
}

export interface LaunchResult {
  /** These two, and the output, are of this rank's own process. */
  readonly exitCode: number | null
  readonly signal: string | null
  readonly stdout: string
  readonly stderr: string
  readonly timedOut: boolean
  /** The libnccl that it really loaded, if any. */
  readonly library: ProgramLibrary | undefined
  readonly torch: TorchFacts | undefined
  /** A PyTorch program's process groups, over all ranks. */
  readonly groups: readonly ProgramGroup[]
  readonly cases: readonly ProgramCase[]
  /** The first group with these ranks, and this name if one is given. Throws if there is none. */
  group(which: { ranks: readonly number[]; name?: string }): ProgramGroup
}

export type Launch = (command: readonly string[], options?: LaunchOptions) => Promise<LaunchResult>
