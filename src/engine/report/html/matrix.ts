import { titleOf } from '../digest.ts'
import type { Grid, GridCell } from '../grid.ts'
import type { ReportedTest } from '../types.ts'
import { html, type Markup, table } from './markup.ts'
import type { RowList } from './rows.ts'

const SPLIT_TESTS_SHOWN = 10

/** A label such as `NCCL_TUNER_CONFIG_FILE=/etc/nccl/tuner.conf` may wrap between its words, and never inside one. */
function wrappable(label: string): Markup {
  return html`${label.split(/(?<=[/=_])/).map((word) => html`${word}<wbr>`)}`
}

function renderCell(cell: GridCell, list: RowList): Markup {
  const entries = list.rows.flatMap(({ source }) =>
    source.kind !== 'case' && source.entry.project === cell.project ? source.entry : [],
  )
  const text = cell.lines.map((line) => html`<div>${line}</div>`)
  return html`<td class="${cell.state}">${entries.length > 0 ? html`<a href="${list.linkTo(`project ${cell.project}`, `Project ${cell.project}`, entries)}">${text}</a>` : text}</td>`
}

/** A column for each result, since one for each project would push the failures off the screen. */
function renderSplit(runs: Grid['split'][number], list: RowList): Markup {
  const link = (run: ReportedTest): Markup =>
    html`<div><a href="${list.linkToRow(run)}">${wrappable(run.project)}${run.lane && ` in lane ${run.lane}`}</a></div>`
  const where = (state: string): Markup[] => runs.filter((run) => run.state === state).map(link)
  const [{ file, name }] = runs
  return html`<tr><th scope="row">${wrappable(titleOf({ project: '', file, name }))}</th><td class="fail">${where('fail')}</td><td class="pass">${where('pass')}</td></tr>`
}

export function renderGrid({ title, columns, rows, split }: Grid, list: RowList): Markup {
  const totals = rows.map(
    ({ label, cells }) =>
      html`<tr><th scope="row">${wrappable(label)}</th>${cells.map((cell) => renderCell(cell, list))}</tr>`,
  )
  const heads = ['Test', 'Fails in', 'Passes in']
  const lines = split.map((runs) => renderSplit(runs, list))
  const rest = lines.splice(SPLIT_TESTS_SHOWN)
  return html`<section class="matrix"><h2>${title}</h2>${table(['', ...columns.map(wrappable)], totals)}${
    lines.length > 0 &&
    html`<h4>Tests whose verdict depends on the project or lane</h4>${table(heads, lines)}`
  }${rest.length > 0 && html`<details class="rest"><summary>and ${rest.length} more</summary>${table(heads, rest)}</details>`}</section>`
}
