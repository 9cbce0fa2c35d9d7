import { createHash } from 'node:crypto'
import { readFileSync } from 'node:fs'
import { gzipSync } from 'node:zlib'
import { compiledFile } from '../../../shared/package.ts'
import { range } from '../../../shared/ranks.ts'
import { drawGrids } from '../grid.ts'
import type { Report } from '../types.ts'
import { Details } from './details.ts'
import { renderEnvironment } from './environment.ts'
import { pageTitle, renderHeading } from './heading.ts'
import { html, Markup } from './markup.ts'
import { renderGrid } from './matrix.ts'
import { renderOverview } from './overview.ts'
import type { PageData } from './page-data.ts'
import { RowList, STATE_WORDS } from './rows.ts'
import { STYLE } from './style.ts'

const ROWS_PER_CHUNK = 200

/** Call it last: it holds the selections of every link made so far. */
function renderData(report: Report, list: RowList): Markup {
  const { rows, selections } = list
  const details = new Details(report, list)
  const chunks = range(Math.ceil(rows.length / ROWS_PER_CHUNK)).map((chunk) => {
    const texts = rows
      .slice(chunk * ROWS_PER_CHUNK, (chunk + 1) * ROWS_PER_CHUNK)
      .map(({ source }) => details.render(source).text)
    return gzipSync(JSON.stringify(texts), { level: 3 }).toString('base64')
  })
  const data: PageData = {
    rows: rows.map(({ source: _source, ...row }) => row),
    selections,
    chunks,
    rowsPerChunk: ROWS_PER_CHUNK,
  }
  // No `<` is left in it, so no text can end the element that holds it.
  return new Markup(JSON.stringify(data).replaceAll('<', '\\u003c'))
}

function renderList({ rows }: RowList): Markup {
  const states = Object.entries(STATE_WORDS).filter(([state]) =>
    rows.some((row) => row.state === state),
  )
  return html`<section id="tests"><h2>Tests</h2><noscript>The list of tests needs JavaScript. report.json has the same data.</noscript>
<div class="tools"><input id="search" type="search" placeholder="Filter by name, error or reason" aria-label="Filter" autocomplete="off">
<nav id="states" aria-label="State">${[['', 'all'], ...states].map(([state, word]) => html`<a data-state="${state}">${word} <span></span></a>`)}</nav></div>
<p id="missing" class="warning" hidden></p><p id="selection" hidden><span></span> <a href="#">Show all</a></p>
<div id="rows"></div><nav class="pages" aria-label="Pages"><a id="previous">Previous</a><small id="count" role="status"></small><a id="next">Next</a></nav></section>`
}

/** The whole report as one file that needs no network. */
export function renderPage(report: Report): string {
  const list = new RowList(report)
  const script = readFileSync(compiledFile('src/engine/report/html/viewer.js'), 'utf8')
  const policy = `default-src 'none'; style-src 'unsafe-inline'; script-src 'sha256-${createHash('sha256').update(script).digest('base64')}'`
  return html`<!doctype html>
<html lang="en"><head><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="${policy}">
<title>${pageTitle(report, list.rows)}</title><style>${new Markup(STYLE)}</style></head><body>
${renderHeading(report, list.rows)}
${renderOverview(report, list)}
${drawGrids(report).map((grid) => renderGrid(grid, list))}
${renderList(list)}
${renderEnvironment(report.worlds)}
<script id="data" type="application/json">${renderData(report, list)}</script><script type="module">${new Markup(script)}</script></body></html>
`.text
}
