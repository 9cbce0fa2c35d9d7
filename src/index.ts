export type { Report } from './engine/report/types.ts'
export { type MatrixOptions, ncclMatrix } from './frontends/vitest/matrix.ts'
export { nccl } from './frontends/vitest/plugin.ts'
export type { NcclMeta } from './frontends/vitest/task-results.ts'
export type { MatrixAxes } from './shared/options/matrix.ts'
export type { Lane, NcclOptions } from './shared/options/types.ts'
export {
  CallMismatchError,
  CudaError,
  DeadlockError,
  NcclError,
  PeerFailedError,
  ProgramError,
  RequirementError,
} from './shared/protocol/errors.ts'
export type { Variant } from './shared/protocol/facts.ts'
