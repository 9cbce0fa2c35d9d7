// Puts the pool's verdict into pytest's own account of a failure.

import { failingLine, userFrames } from '../../engine/verdicts/failing-line.ts'
import { isRecord } from '../../shared/checks.ts'
import { shortenInstalled } from '../../shared/parsers/python.ts'
import type { Fault } from '../../shared/protocol/verdicts.ts'
import { nameRanks } from '../../shared/ranks.ts'
import { firstLine } from '../../shared/text.ts'

/** The parts of a serialized `longrepr` that are written here. */
interface Traceback {
  reprentries: unknown[]
}

interface Crash {
  path: string
  lineno: number
  message: string
}

interface ExceptionRepr {
  reprcrash: Crash | null
  reprtraceback: Traceback
  sections: [title: string, text: string, separator: string][]
  chain: [Traceback, Crash | null, string | null][] | null
}

export interface Framing {
  /** Such as `[rank 1] `. */
  label: string
  /** Not every rank has failed so, and the traceback is led by those that have. */
  isOfSome: boolean
  /** What comes before the traceback. */
  lead: string
  /** Other failures, which come after it. */
  others: [title: string, text: string][]
}

export function labelOf(ranks: number[]): string {
  return ranks.length > 0 ? `[${nameRanks(ranks)}] ` : ''
}

function plainEntry(text: string): unknown {
  return { type: 'ReprEntryNative', data: { lines: [`${text}\n`] } }
}

export function headlineOf({ error, ranks }: Fault): string {
  return `${labelOf(ranks)}${error.name}: ${firstLine(error.message)}`
}

/** For a failure of which no rank has a report. The frames are those of a child's exception. */
export function describeFault({ error, ranks, kind, evidence = [] }: Fault): string {
  const isRaised = kind === 'error' || kind === 'assertion'
  const frames = (isRaised ? userFrames(error) : []).map(
    ({ place, name }) =>
      `\n  ${shortenInstalled(place).replace(`${process.cwd()}/`, '')} in ${name}`,
  )
  const raisedAt = frames.length > 0 ? `\nIt was raised at, innermost first:${frames.join('')}` : ''
  const own = error.message.slice(0, error.message.length - ['', ...evidence].join('\n').length)
  return [`${labelOf(ranks)}${error.name}: ${own}${raisedAt}`, ...evidence].join('\n')
}

/** A `longrepr` that has no traceback of pytest's. */
export function describeAlone(fault: Fault, others: Framing['others']): ExceptionRepr {
  const [, path = '', line = '0'] = /^(.*):(\d+)$/.exec(failingLine(fault.error) ?? '') ?? []
  const traceback = {
    reprentries: [plainEntry(`\n${describeFault(fault)}`)],
    extraline: null,
    style: 'native',
  }
  return {
    reprcrash: { path, lineno: Number(line), message: headlineOf(fault) },
    reprtraceback: traceback,
    sections: others.map(([title, text]) => [title, text, '-']),
    chain: null,
  }
}

/** A rank's own `longrepr`, with the pool's lines around it. `headline` replaces that of the short summary. */
export function frame(
  longrepr: unknown,
  { label, isOfSome, lead, others }: Framing,
  headline?: string,
): unknown {
  if (!isRecord(longrepr)) {
    const sections = others.map(([title, text]) => `\n\n${title}\n${text}`)
    const own = `${isOfSome ? label : ''}${String(longrepr)}`
    return [
      headline ? `${lead}\n\n${own}` : [own, lead].filter(Boolean).join('\n'),
      ...sections,
    ].join('')
  }
  const repr = structuredClone(longrepr) as unknown as ExceptionRepr
  const first = repr.chain?.[0]?.[0] ?? repr.reprtraceback
  for (const crash of [repr.reprcrash, repr.chain?.at(-1)?.[1]])
    if (crash) crash.message = headline ?? `${label}${crash.message}`
  const own =
    isOfSome && label && !headline
      ? [`${label}${firstLine((longrepr as unknown as ExceptionRepr).reprcrash?.message ?? '')}`]
      : []
  const lines = [...own, lead].filter(Boolean)
  if (lines.length > 0) first.reprentries.unshift(plainEntry(`\n${lines.join('\n')}`))
  repr.sections.push(
    ...others.map(([title, text]): ExceptionRepr['sections'][number] => [title, text, '-']),
  )
  return repr
}
