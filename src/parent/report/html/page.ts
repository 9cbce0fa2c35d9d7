import { createHash } from 'node:crypto'
import { readFileSync } from 'node:fs'
import { gzipSync } from 'node:zlib'
import { compiledFile } from '../../../shared/package.ts'
import { range } from '../../../shared/ranks.ts'
import { failuresIn, groupByCause } from '../causes.ts'
import { countTests, describeNotRun, describeWorlds, STATUS_NOTES, titleOf } from '../digest.ts'
import { drawGrids } from '../grid.ts'
import { describePrograms } from '../programs.ts'
import type { Failure, Report, ReportedTest } from '../types.ts'
import { renderDetails, renderFailure } from './details.ts'
import { renderEnvironment } from './environment.ts'
import { html, Markup } from './markup.ts'
import { renderGrid } from './matrix.ts'
import type { PageData } from './page-data.ts'
import { STYLE } from './style.ts'

const TESTS_PER_CHUNK = 200
const CAUSES_SHOWN = 50
const ORDER: ReportedTest['state'][] = ['fail', 'skip', 'pass', 'todo']

function pageData(tests: ReportedTest[], causeOf: Map<Failure, number>): PageData {
  const chunks = range(Math.ceil(tests.length / TESTS_PER_CHUNK)).map((chunk) => {
    const details = tests
      .slice(chunk * TESTS_PER_CHUNK, (chunk + 1) * TESTS_PER_CHUNK)
      .map((test) => renderDetails(test).text)
    return gzipSync(JSON.stringify(details), { level: 3 }).toString('base64')
  })
  const rows = tests.map((test) => ({
    title: titleOf(test),
    state: test.state,
    ranks: test.ranks.map(({ state }) => state),
    cause: causeOf.get(test),
  }))
  return { rows, chunks, testsPerChunk: TESTS_PER_CHUNK }
}

/** The whole report as one file that needs no network. */
export function renderPage(report: Report): string {
  const causes = groupByCause(failuresIn(report))
  const tests = report.tests.toSorted(
    (left, right) => ORDER.indexOf(left.state) - ORDER.indexOf(right.state),
  )
  const causeOf = new Map(
    causes.flatMap(({ failures }, index) => failures.map((failure) => [failure, index] as const)),
  )
  // No `<` is left in it, so no text can end the element that holds it.
  const data = new Markup(JSON.stringify(pageData(tests, causeOf)).replaceAll('<', '\\u003c'))
  const script = readFileSync(compiledFile('src/parent/report/html/viewer.js'), 'utf8')
  const policy = `default-src 'none'; style-src 'unsafe-inline'; script-src 'sha256-${createHash('sha256').update(script).digest('base64')}'`
  const notes = [STATUS_NOTES[report.status], ...report.warnings, ...describeNotRun(report)]

  return html`<!doctype html>
<html lang="en"><head><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="${policy}">
<title>${countTests(report)} · vitest-pool-nccl</title><style>${new Markup(STYLE)}</style></head><body>
<header><h1><span class="badge ${report.status}">${report.status}</span> ${countTests(report)}</h1>
${[...describeWorlds(report.worlds), ...describePrograms(report)].map((line) => html`<p>${line}</p>`)}
<p class="dim">${report.lane !== null && `lane ${report.lane} · `}${report.runs.length > 1 && `${report.runs.length} runs merged, the first `}started ${report.runs[0]?.startedAt} · <a href="#environment">Environment</a></p>
${notes.map((note) => note && html`<p class="warning">${note}</p>`)}</header>
${causes.length > 0 && html`<section id="causes"><h2>Failures by cause</h2>${causes.slice(0, CAUSES_SHOWN).map(({ kind, headline, failures }, index) => html`<div class="row"><span class="badge fail">${failures.length} ×</span><span class="title"><a href="#cause=${index}">${headline}</a></span><small>${kind}</small></div>`)}${causes.length > CAUSES_SHOWN && html`<p class="dim">and ${causes.length - CAUSES_SHOWN} more</p>`}</section>`}
${drawGrids(report).map(renderGrid)}
${report.errors.length > 0 && html`<section id="outside"><h2>Failures outside tests</h2>${report.errors.map((failure) => html`<h3>${titleOf(failure) || 'The run'}</h3>${renderFailure(failure)}`)}</section>`}
<section id="tests"><h2>Tests</h2><noscript>The list of tests needs JavaScript. report.json has the same data.</noscript>
<div class="tools"><input id="search" type="search" placeholder="Filter by name" aria-label="Filter by name">
<select id="state" aria-label="State"><option value="">All states</option>${ORDER.map((state) => html`<option>${state}</option>`)}</select>
<a id="all" href="#" hidden>Show all causes</a><small id="count" role="status"></small><small>✓ pass · ✗ fail · … blocked · – skip</small></div>
<div class="row dim"><span class="title">Test</span>Rank<span class="cells" id="rank-numbers"></span></div>
<div id="rows"></div><button id="more" type="button" hidden>Show more</button></section>
<section id="environment"><h2>Environment</h2>${report.worlds.map(renderEnvironment)}</section>
<script id="data" type="application/json">${data}</script><script type="module">${new Markup(script)}</script></body></html>
`.text
}
