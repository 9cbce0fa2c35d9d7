import type { WorldFacts } from '../../shared/protocol/facts.ts'
import type { Judgement } from '../judge/judge.ts'

export function warn({ warnings }: WorldFacts, warning: string): void {
  if (!warnings.includes(warning)) warnings.push(warning)
}

/** Keeps what a judgement says of the run, beyond its verdict. `seed` is the option in effect. */
export function keepFindings(facts: WorldFacts, judgement: Judgement, seed: number): void {
  for (const warning of judgement.warnings) warn(facts, warning)
  for (const check of judgement.lostChecks)
    if (!facts.lostChecks.some(({ message }) => message === check.message))
      facts.lostChecks.push(check)
  if (judgement.verdict.hashSeeds) facts.seed = seed
}
