import { appendFileSync } from 'node:fs'
import { messageOf, printable } from '../../shared/text.ts'
import { type CauseGroup, failuresIn, groupByCause } from './causes.ts'
import { countTests, describeNotRun, describeWorlds, titleOf } from './digest.ts'
import { drawGrids, type Grid } from './grid.ts'
import { html, type Markup } from './html/markup.ts'
import { describePrograms } from './programs.ts'
import type { Report } from './types.ts'

// GitHub drops a step's summary that is over 1 MiB.
const CAUSES_SHOWN = 20
const NOTES_SHOWN = 30
const TESTS_SHOWN = 5
const LONGEST_TEXT = 2000

function cut(text: string): string {
  return printable(text.length > LONGEST_TEXT ? `${text.slice(0, LONGEST_TEXT)}…` : text)
}

function renderCause({ kind, headline, failures }: CauseGroup): Markup {
  const [{ errors, reproduce }] = failures
  const rest = failures.length - TESTS_SHOWN
  const titles = failures
    .slice(0, TESTS_SHOWN)
    .map((failure) => html`<li><code>${cut(titleOf(failure))}</code></li>`)
  return html`<details><summary>${failures.length} × ${kind}: <code>${cut(headline)}</code></summary><ul>${titles}${rest > 0 && html`<li>and ${rest} more</li>`}</ul><pre>${cut(errors[0]?.message ?? '')}</pre>${reproduce && reproduce.length <= LONGEST_TEXT && html`<pre>${reproduce}</pre>`}</details>`
}

function renderGrid({ title, columns, rows }: Grid): Markup {
  const body = rows.map(
    ({ label, cells }) =>
      html`<tr><th>${cut(label)}</th>${cells.map((cell) => html`<td>${cell.lines.join('; ')}</td>`)}</tr>`,
  )
  return html`<table><tr><th>${title}</th>${columns.map((column) => html`<th>${cut(column)}</th>`)}</tr>${body}</table>`
}

/** One HTML block with no line break in it, inside which Markdown leaves users' text alone. */
export function renderJobSummary(report: Report): string {
  const notes = [
    ...describeWorlds(report.worlds),
    ...describePrograms(report),
    ...describeNotRun(report),
    ...report.warnings,
  ]
  const causes = groupByCause(failuresIn(report))
  const hidden = causes.length - CAUSES_SHOWN
  const block = html`<h3>NCCL tests${report.lane !== null && `, lane ${report.lane},`} ${report.status}: ${countTests(report)}</h3><ul>${notes.slice(0, NOTES_SHOWN).map((note) => html`<li>${cut(note)}</li>`)}</ul>${drawGrids(report).map(renderGrid)}${causes.slice(0, CAUSES_SHOWN).map(renderCause)}${hidden > 0 && html`<p>The report has ${hidden} more.</p>`}`
  return `\n${block.text.replaceAll('\n', '&#10;')}\n\n`
}

/** On GitHub Actions, adds to the job's summary page. Returns a warning if that fails. */
export function appendJobSummary(report: Report): string[] {
  const path = process.env.GITHUB_STEP_SUMMARY
  try {
    if (path) appendFileSync(path, renderJobSummary(report))
    return []
  } catch (error) {
    return [`Warning: the job's summary could not be written: ${messageOf(error)}`]
  }
}
