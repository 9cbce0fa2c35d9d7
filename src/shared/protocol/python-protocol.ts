// Everything that passes between Python and Node. `npm run generate` makes a JSON schema of it, and
// from that the TypedDicts in python/_vitest_nccl/protocol.pyi.

import type { ServerMessage, ServerSettings } from './forking.ts'
import type { EventLine, ProbeLine } from './process-events.ts'
import type { TorchRecord } from './programs.ts'
import type { FromFront, ToFront } from './pytest-front.ts'
import type {
  CollectRequest,
  CoverageRequest,
  PythonAnswer,
  PythonMessage,
  RunRequest,
} from './pytest.ts'
import type { PythonState } from './python.ts'

export interface PythonProtocol {
  /** On pytest's channel. */
  request: CollectRequest | RunRequest | CoverageRequest | number | null
  message: PythonMessage
  answer: PythonAnswer
  /** Between the engine and the plugin. */
  toFront: ToFront
  fromFront: FromFront
  /** In the probes' files. */
  probeLine: ProbeLine
  eventLine: EventLine
  torchRecord: TorchRecord
  state: PythonState
  /** To and from a fork server. */
  serverSettings: ServerSettings
  serverMessage: ServerMessage
}
