import type { CommunicatorFacts } from '../addon/types.ts'
import { parseMnnvl, parseTransports } from '../parsers/nccl-log.ts'
import type { Capabilities, CommunicatorInfo } from '../protocol/facts.ts'

export interface LogReader {
  /** The lines of NCCL's log since the last call. */
  readNew(): string
}

/** A new communicator, from its own properties and from what NCCL logged while making it. */
export function describeCommunicator(facts: CommunicatorFacts, log: string): CommunicatorInfo {
  const isOn = (ginType: number | undefined): boolean | 'unknown' =>
    ginType === undefined ? 'unknown' : ginType !== 0
  const isHost = facts.type === 'host'
  const capabilities: Capabilities = Object.freeze({
    deviceApi: facts.deviceApi ?? 'unknown',
    multimem: facts.multimem ?? 'unknown',
    gin: isOn(facts.ginType),
    railedGin: isOn(facts.railedGinType),
    hostRma: facts.hostRma ?? 'unknown',
    mnnvl: isHost ? false : (parseMnnvl(log) ?? 'unknown'),
  })
  return {
    type: facts.type,
    capabilities,
    transports: facts.transport && facts.size > 1 ? [facts.transport] : parseTransports(log),
  }
}
