// The captured output and log records of all ranks, as the sections of one report.

import type { CapturedText } from '../../drivers/pytest/captured.ts'
import type { Per } from '../../shared/options/types.ts'
import { ascending, groupBy, nameRanks } from '../../shared/ranks.ts'

export type Section = [title: string, text: string]

const TITLES = {
  stdout: 'Captured stdout call',
  stderr: 'Captured stderr call',
  records: 'Captured log call',
}

interface Owned {
  /** A rank, the name of a child that is none, or nothing for a pytest that runs once. */
  source: number | string | undefined
  title: string
  text: string
}

/**
 * `own` has, for each pytest process that got to the end, the sections of its report. Those of the
 * others, and of children, are what the pool has followed. Ranks that printed alike share a section.
 */
export function mergeSections(
  own: (Section[] | undefined)[],
  captured: CapturedText[],
  { per, culprits }: { per: Per; culprits: number[] },
): Section[] {
  const sourceOf = (rank: number): Owned['source'] => (per === 'rank' ? rank : undefined)
  const all: Owned[] = [
    ...own.flatMap((sections = [], rank) =>
      sections.map(([title, text]) => ({ source: sourceOf(rank), title, text })),
    ),
    ...captured.flatMap(({ source, pytestOf, kind, text }) =>
      pytestOf !== undefined && own[pytestOf]
        ? []
        : {
            source: pytestOf === undefined ? source : sourceOf(pytestOf),
            title: TITLES[kind],
            text,
          },
    ),
  ]
  const isCulprits = (alike: Owned[]): number =>
    Number(alike.some(({ source }) => culprits.includes(source as number)))
  return groupBy(all, ({ title }) => title).flatMap((titled) =>
    groupBy(titled, ({ source, text }) =>
      typeof source === 'number' ? `ranks ${text}` : `${source} ${text}`,
    )
      .sort((left, right) => isCulprits(right) - isCulprits(left))
      .map((alike): Section => {
        const [{ source, title, text }] = alike
        const ranks = ascending(alike.map((each) => each.source as number))
        if (source === undefined || (per === 'rank' && ranks.length === own.length))
          return [title, text]
        return [`${title} [${typeof source === 'number' ? nameRanks(ranks) : source}]`, text]
      }),
  )
}
