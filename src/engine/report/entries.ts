// Verdicts, as the report stores them.

import { stripVTControlCharacters } from 'node:util'
import { describeSignature } from '../../shared/protocol/call-text.ts'
import {
  type Capabilities,
  CAPABILITY_NAMES,
  type CommunicatorInfo,
} from '../../shared/protocol/facts.ts'
import type { RankCalls } from '../../shared/protocol/reported-calls.ts'
import type { ErrorData, Trace, Verdict } from '../../shared/protocol/verdicts.ts'
import { findConflictingCalls } from './conflicting-calls.ts'
import type {
  RankOutput,
  ReportedError,
  ReportedGroup,
  ReportedRank,
  ReportedTest,
} from './types.ts'

/** Of a test that did not fail. A failure keeps all that the parent kept. */
const CALLS_KEPT_ON_SUCCESS = 8
const LONGEST_TEXT = 1 << 16

export function roundMs(milliseconds: number): number {
  return Math.round(milliseconds * 100) / 100
}

function plain(text: string): string {
  return stripVTControlCharacters(
    text.length > LONGEST_TEXT ? `${text.slice(0, LONGEST_TEXT)}\n(cut)` : text,
  )
}

export function reportError({ name, message, stack, diff }: ErrorData): ReportedError {
  return {
    name,
    message: plain(message),
    // Paths from the current folder mean the same in another checkout.
    ...(stack && {
      stack: plain(stack).replace(/^\s+at .*/gm, (frame) => frame.replace(`${process.cwd()}/`, '')),
    }),
    ...(diff && { diff: plain(diff) }),
  }
}

export function reportOutput(kept: RankOutput): RankOutput {
  return { ...kept, output: plain(kept.output) }
}

/** `logs` has each rank's. */
export function reportCalls(verdict: Verdict, logs: Trace['calls']): RankCalls[] {
  const parting = findConflictingCalls(verdict.failures, logs)
  return verdict.ranks.map(({ rank, state }) => {
    const { total = 0, latest = [] } = logs[rank] ?? {}
    const kept = verdict.state === 'fail' ? latest : latest.slice(-CALLS_KEPT_ON_SUCCESS)
    const calls = kept.map((record) => ({
      call: describeSignature(record.call),
      group: record.call.group.name,
      site: record.call.site,
      state: record.state,
      ...(record.refusal && { refusal: record.refusal.type }),
      ...(parting.includes(record) && { isCause: true }),
      atMs: roundMs(record.madeMs),
    }))
    return { rank, state, callCount: total, calls }
  })
}

export function reportRanks(verdict: Verdict, outputs: RankOutput[]): ReportedRank[] {
  const calls = reportCalls(verdict, verdict.trace?.calls ?? [])
  return verdict.ranks.map((each, index) => ({
    ...each,
    ...(calls[index] as RankCalls),
    durationMs: roundMs(each.durationMs),
    errors: each.errors.map(reportError),
    output: '',
    ...outputs.find(({ rank }) => rank === each.rank),
  }))
}

/** A group has a capability only if every member has. */
function commonCapabilities(infos: CommunicatorInfo[]): Capabilities {
  const entries = CAPABILITY_NAMES.map((name) => {
    const values = infos.map(({ capabilities }) => capabilities[name])
    return [name, values.includes(false) ? false : values.includes('unknown') ? 'unknown' : true]
  })
  return Object.fromEntries(entries) as Capabilities
}

export function reportPrograms(
  verdict: Verdict | undefined,
): Pick<ReportedTest, 'cases' | 'programs'> {
  const records = verdict?.programs ?? []
  return {
    cases: records.flatMap(({ cases }) => cases),
    programs: records.map(({ cases: _cases, groups: _groups, ...program }) => program),
  }
}

function programGroups({ programs = [], trace }: Verdict): ReportedGroup[] {
  const capabilities = Object.fromEntries(
    CAPABILITY_NAMES.map((name) => [name, 'unknown']),
  ) as Capabilities
  return [...programs.flatMap(({ groups }) => groups), ...(trace?.programGroups ?? [])].map(
    ({ name, ranks, backend: { type, wraps } }) => ({
      name,
      ranks: [...ranks],
      backend: { type, wraps: [...wraps], transports: [], capabilities },
    }),
  )
}

export function reportGroups(verdict: Verdict): ReportedGroup[] {
  return [...ownGroups(verdict), ...programGroups(verdict)]
}

function ownGroups({ trace }: Verdict): ReportedGroup[] {
  return (trace?.groups ?? []).flatMap(({ name, ranks, infos }) => {
    const [first] = infos
    const transports = [...new Set(infos.flatMap((info) => info.transports))].sort()
    return first
      ? {
          name,
          ranks: [...ranks],
          backend: { type: first.type, transports, capabilities: commonCapabilities(infos) },
        }
      : []
  })
}
