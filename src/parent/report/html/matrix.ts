import { type Grid, markCell } from '../grid.ts'
import { html, type Markup, table } from './markup.ts'

const SPLIT_TESTS_SHOWN = 100

export function renderGrid({ title, columns, rows, projects, split }: Grid): Markup {
  const totals = rows.map(
    ({ label, cells }) =>
      html`<tr><th scope="row">${label}</th>${cells.map((cell) => html`<td class="${cell.state}">${markCell(cell)}</td>`)}</tr>`,
  )
  const verdicts = split.slice(0, SPLIT_TESTS_SHOWN).map(({ title: test, states }) => {
    const cells = projects.map((project) => {
      const state = states.get(project)
      return html`<td class="${state ?? 'skip'}">${state ?? 'not run'}</td>`
    })
    return html`<tr><th scope="row">${test}</th>${cells}</tr>`
  })
  const rest = split.length - SPLIT_TESTS_SHOWN
  return html`<section class="matrix"><h2>${title}</h2>${table(['', ...columns], totals)}${
    split.length > 0 &&
    html`<h4>Tests whose verdict depends on the project</h4>${table(['Test', ...projects], verdicts)}`
  }${rest > 0 && html`<p class="dim">and ${rest} more</p>`}</section>`
}
