// What a run's worlds found, apart from their tests' verdicts.

import type { WorldFacts } from '../../shared/protocol/facts.ts'
import type { LostCheck } from '../../shared/protocol/lost-checks.ts'
import { groupBy } from '../../shared/ranks.ts'

/** Each once, in the form of a report's field. */
export function listLostChecks(all: LostCheck[]): { lostChecks?: LostCheck[] } {
  const lostChecks = groupBy(all, ({ message }) => message).map(([first]) => first)
  return lostChecks.length > 0 ? { lostChecks } : {}
}

/** A fork server would import such a module once, in place of each case's forks. */
export function adviseOnPreload(worlds: WorldFacts[]): string[] {
  const imports = [...new Set(worlds)].flatMap(({ slowImports }) => slowImports)
  return groupBy(imports, ({ module }) => module).flatMap(([{ module }, ...later]) => {
    const seconds = later.reduce((total, { durationMs }) => total + durationMs / 1000, 0)
    if (later.length === 0) return []
    return `Forks imported ${module} ${later.length + 1} times over. The option preload, or VITEST_NCCL_PRELOAD=${module}, would save about ${seconds.toFixed(1)} s. Every fork then has it, so a test that forgets to import one of the modules which it brings can pass.`
  })
}
