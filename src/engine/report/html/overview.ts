// What broke and what did not run, each as a link to its rows.

import { groupBy } from '../../../shared/ranks.ts'
import { plural } from '../../../shared/text.ts'
import { describeOddGroups, failuresIn, groupByCause } from '../causes.ts'
import { describeDeselected, describeWhySkipped, titleOf } from '../digest.ts'
import { notesOnPass } from '../programs.ts'
import type { Report } from '../types.ts'
import { folded, html, type Markup } from './markup.ts'
import { type Row, type RowList, STATE_WORDS } from './rows.ts'

const CAUSES_SHOWN = 8
const REASONS_SHOWN = 5

function renderSection(id: string, title: string, lines: Markup[], shown: number): Markup | false {
  return (
    lines.length > 0 && html`<section id="${id}"><h2>${title}</h2>${folded(lines, shown)}</section>`
  )
}

function renderCauses(report: Report, list: RowList): Markup[] {
  return groupByCause(failuresIn(report)).map(({ key, kind, headline, failures }) => {
    const where = `${titleOf(failures[0]) || 'The run'}${failures.length > 1 ? ` and ${failures.length - 1} more` : ''}`
    const lines = [where, ...describeOddGroups(failures)].map(
      (line) => html`<small>${line}</small>`,
    )
    return html`<div class="row"><span class="badge fail">${failures.length} ×</span><span class="title"><a href="${list.linkTo(`cause ${key}`, headline, failures)}">${headline}</a>${lines}</span><small>${kind}</small></div>`
  })
}

/** A line for each set of rows that `labelOf` describes alike, the largest first. */
function renderReasons(list: RowList, labelOf: (row: Row) => string | false): Markup[] {
  const nounOf = ({ source }: Row): string => (source.kind === 'case' ? 'case' : 'test')
  return groupBy(list.rows.filter(labelOf), (row) => `${nounOf(row)} ${labelOf(row)}`)
    .sort((left, right) => right.length - left.length)
    .map((rows) => {
      const [first] = rows
      const label = `${plural(rows.length, nounOf(first))} ${labelOf(first)}`
      const link = list.linkTo(
        `${nounOf(first)} ${labelOf(first)}`,
        label,
        rows.map(({ source }) => source.entry),
      )
      return html`<div class="row"><span class="badge" data-state="${first.state}">${first.state}</span><span class="title"><a href="${link}">${label}</a></span></div>`
    })
}

function renderUnlisted(text: string): Markup {
  return html`<div class="row"><span class="badge" data-state="skip">deselected</span><span class="title">${text}</span></div>`
}

function whyNotRun({ state, reason }: Row): string | false {
  if (state === 'not run') return reason
  if (state === 'skip') return describeWhySkipped(reason)
  return (state === 'interrupted' || state === 'todo') && STATE_WORDS[state]
}

function whyInDoubt({ state, reason, source }: Row): string | false {
  if (state === 'flaky') return `passed on a retry, after ${reason}`
  return source.kind === 'test' && notesOnPass(source.entry).length > 0 && reason
}

export function renderOverview(report: Report, list: RowList): Markup {
  return html`${renderSection('causes', 'Failures by cause', renderCauses(report, list), CAUSES_SHOWN)}
${renderSection('not-run', 'What did not run', [...describeDeselected(report).map(renderUnlisted), ...renderReasons(list, whyNotRun)], REASONS_SHOWN)}
${renderSection('doubts', 'Passes to look at', renderReasons(list, whyInDoubt), REASONS_SHOWN)}`
}
