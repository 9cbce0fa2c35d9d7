// Merges the cases and groups that a program reported on each rank.

import type {
  JunitCase,
  ProgramCase,
  ProgramGroup,
  ProgramReport,
} from '../../shared/protocol/programs.ts'
import { groupBy, nameRanks, ranksOf } from '../../shared/ranks.ts'

/** What Gloo, NCCL and PyTorch's store say when a peer has gone. */
const PEER_LOSS =
  /Connection (closed|reset) by (remote )?peer|remote process exit|ncclRemoteError|Broken pipe|Connection was likely closed|failed to recv, got 0 bytes/i

export function isPeerLoss(text: string): boolean {
  return PEER_LOSS.test(text)
}

export function titleOfCase({ suite, name }: Pick<JunitCase, 'suite' | 'name'>): string {
  return suite ? `${suite} > ${name}` : name
}

function mergeCase(
  runs: { report: ProgramReport; own: JunitCase | undefined }[],
  { suite, name }: JunitCase,
): ProgramCase {
  const hasCause = runs.some(({ own }) => own?.state === 'fail' && !isPeerLoss(own.message))
  const ranks = runs.map(({ report: { rank, ending }, own }): ProgramCase['ranks'][number] => {
    if (own) {
      const { state, message, detail } = own
      return {
        rank,
        state: state === 'fail' && hasCause && isPeerLoss(message) ? 'blocked' : state,
        message,
        detail,
      }
    }
    const hasEndedWell = ending.how === 'exit' && ending.status === 0
    return hasEndedWell
      ? {
          rank,
          state: 'fail',
          message: 'It did not run this case, and other ranks did.',
          detail: '',
        }
      : { rank, state: 'blocked', message: 'It ended with no result for this case.', detail: '' }
  })
  const has = (state: string): boolean => ranks.some((each) => each.state === state)
  return {
    suite,
    name,
    state: has('fail') ? 'fail' : has('skip') || has('blocked') ? 'skip' : 'pass',
    durationMs: Math.max(...runs.map(({ own }) => own?.durationMs ?? 0)),
    ranks,
  }
}

/** A name that repeats is a case each time, so a rank that ran it less often lacks one. */
function indexCases({ cases }: ProgramReport): Map<string, JunitCase> {
  const namesakes = groupBy(typeof cases === 'string' ? [] : cases, ({ suite, name }) =>
    JSON.stringify([suite, name]),
  )
  return new Map(
    namesakes.flatMap((group) =>
      group.map((each, turn) => [JSON.stringify([each.suite, each.name, turn]), each] as const),
    ),
  )
}

/** A case passes only if it passed on every rank. */
export function mergeCases(reports: ProgramReport[]): ProgramCase[] {
  const lists = reports.map(indexCases)
  return Array.from(new Map(lists.flatMap((list) => [...list])), ([key, any]) =>
    mergeCase(
      reports.map((report, index) => ({ report, own: lists[index]?.get(key) })),
      any,
    ),
  )
}

/** In order of making. Members that disagree on a group's class give it a type that matches none. */
export function mergeGroups(reports: Pick<ProgramReport, 'rank' | 'groups'>[]): ProgramGroup[] {
  const seen = reports.flatMap(({ rank, groups }) =>
    groups.map((group, turn) => ({ rank, turn, ...group })),
  )
  const byName = new Intl.Collator('en', { numeric: true })
  return groupBy(seen, ({ name, ranks }) => `${name} ${ranks.join()}`)
    .sort(([left], [right]) => left.turn - right.turn || byName.compare(left.name, right.name))
    .map((views) => {
      const [{ name, ranks, backend }] = views
      const buckets = groupBy(views, (view) => view.backend.type)
      const mixed = buckets
        .map((bucket) => `${bucket[0].backend.type} on ${nameRanks(ranksOf(bucket))}`)
        .join(', ')
      return { name, ranks, backend: buckets.length === 1 ? backend : { type: mixed, wraps: [] } }
    })
}
