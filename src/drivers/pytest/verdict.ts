import { withLimitExplained } from '../../engine/judge/limits.ts'
import { mergeOutcomes } from '../../engine/verdicts/verdict.ts'
import { describeGroups } from '../../engine/watching/watched-groups.ts'
import type { Fault, Outcome, Verdict } from '../../shared/protocol/verdicts.ts'
import { ranksOf } from '../../shared/ranks.ts'
import type { PytestFindings } from './findings.ts'
import type { PytestRound } from './round.ts'

const CANCELLED: Outcome = { state: 'skip', errors: [], note: 'the run was cancelled' }

/** Puts a round to the judge. `faults` say why its ranks were lost, if they were. */
export function judgeRound(
  round: PytestRound,
  findings: PytestFindings,
  faults: Fault[],
  isCancelled: boolean,
): Verdict {
  const { steps, watch } = round
  const { facts } = findings
  const { evidence } = watch.state
  const outcomes = steps.flatMap(({ rank, outcome = isCancelled ? CANCELLED : undefined }) =>
    outcome ? [[rank, outcome] as const] : [],
  )
  const strays = evidence?.used.size ? findings.findStrayLibraries() : []
  const given = {
    worldSize: steps.length,
    outcomes: new Map(outcomes),
    failedInBody: new Set(ranksOf(steps.filter(({ hasFailedInBody }) => hasFailedInBody))),
    faults: [...faults, ...round.faults, ...strays],
  }
  const judgement = isCancelled ? undefined : watch.judge(given)
  if (judgement) findings.addJudgement(judgement, watch.state)
  const gpus = { gpus: facts.gpus, hasVirtualGpus: Boolean(facts.virtualGpus) }
  const { calls = [], groups = [] } = evidence?.log.contents ?? {}
  return {
    ...withLimitExplained(judgement?.verdict ?? mergeOutcomes(given), gpus),
    trace: {
      world: facts,
      calls,
      groups: groups.map((group) => ({ ...group, infos: [] })),
      programGroups: describeGroups(evidence?.used ?? []),
    },
  }
}
