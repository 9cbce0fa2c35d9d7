// Whether a run did what its green would suggest: executed tests, and on more than one rank.

import { indent, plural } from '../../shared/text.ts'
import { worldOf } from './circumstances.ts'
import type { Report, ReportedTest } from './types.ts'

function executedIn({ tests }: Report): ReportedTest[] {
  return tests.filter(({ state }) => state === 'pass' || state === 'fail')
}

/** The pool runs such a case once, so only its children can make it a test of several ranks. */
function startsOwnRanks(report: Report, { world }: ReportedTest): boolean {
  return worldOf(report, world)?.pytest?.per === 'node'
}

/** Whether the test was given several ranks or GPUs, and no two of them worked together. */
function ranAlone(report: Report, test: ReportedTest): boolean {
  if (worldOf(report, test.world)?.size === 1) return false
  if (startsOwnRanks(report, test)) return test.ranks.length <= 1
  const { programs, groups } = test
  return (
    programs.length > 0 &&
    programs.every(({ ranks }) => ranks === 1) &&
    groups.every(({ ranks }) => ranks.length <= 1)
  )
}

const CURES = {
  node: "If the suite is written for torchrun, pass --nccl-ranks or set per: 'rank'.",
  programs:
    "A program that starts its own ranks, or is started by mpirun, needs --gpus or per: 'node', and one that is written for torchrun needs --nproc-per-node or per: 'rank'.",
}

export function describeRanksUsed(report: Report): string[] {
  const executed = executedIn(report)
  const cases = executed.filter((test) => startsOwnRanks(report, test))
  const together = cases.filter(({ ranks }) => ranks.length > 1).length
  const launching = executed.filter(
    ({ programs, state }) => programs.length > 0 && state === 'pass',
  )
  const alone = launching.filter((test) => ranAlone(report, test))
  const where = executed.length > 1 ? ` in the programs of ${plural(alone.length, 'test')}` : ''
  return [
    ...(cases.length > 0
      ? [
          `${together} of ${plural(cases.length, 'executed case')} ran on more than one rank${together === 0 && cases.some(({ state }) => state === 'pass') ? `. ${CURES.node}` : ''}`,
        ]
      : []),
    ...(alone.length > 0
      ? [
          `No group had more than one rank${where}${alone.length === launching.length ? `. ${CURES.programs}` : ''}`,
        ]
      : []),
  ]
}

/** Why a strict lane must fail though none of its tests did, if it must. */
export function explainEmptyRun(report: Report): string | undefined {
  const executed = executedIn(report)
  if (executed.length === 0)
    return `Lane ${report.lane} is strict, and no test executed in it: all were skipped, filtered or left out. Check the tests' tags and the run's filters.`
  return executed.every((test) => test.state === 'pass' && ranAlone(report, test))
    ? `Lane ${report.lane} is strict, and nothing in it ran on more than one rank. ${executed.some((test) => startsOwnRanks(report, test)) ? CURES.node : CURES.programs}`
    : undefined
}

/** Why a strict lane must fail though its tests passed, if it must. */
export function explainLostChecks({ lane, lostChecks = [] }: Report): string | undefined {
  const messages = lostChecks.map(({ message }) => message).join('\n')
  return messages
    ? `Lane ${lane} is strict, and not all of its checks could be made.\n${indent(messages)}`
    : undefined
}
