import type { ProgramCase } from '../../../shared/protocol/programs.ts'
import { groupBy, nameRanks, ranksOf } from '../../../shared/ranks.ts'
import { titleOfCase } from '../../programs/cases.ts'
import { describeCaseRanks, describeProgram, reasonsOfCase, worstFirst } from '../programs.ts'
import { quoteWord } from '../reproduce.ts'
import type { ReportedTest } from '../types.ts'
import { html, type Markup, table } from './markup.ts'

export function renderProgram(program: ReportedTest['programs'][number]): Markup {
  const rows = groupBy(
    program.copies,
    ({ state, exitCode, signal }) => `${state} ${exitCode} ${signal}`,
  ).map((bucket) => {
    const [{ state, exitCode, signal }] = bucket
    return html`<tr><td>${nameRanks(ranksOf(bucket))}</td><td><span class="badge ${state}">${state}</span></td><td>${signal ?? exitCode}</td></tr>`
  })
  return html`<h4>Program</h4><pre>${program.command.map(quoteWord).join(' ')}</pre><p class="dim">It ${describeProgram(program)}${program.timedOut && ', and timed out'}.</p>${program.notes?.map((note) => html`<p class="dim">Note: ${note}</p>`)}${table(['Ranks', 'State', 'Status or signal'], rows)}`
}

export function renderCases(cases: ProgramCase[]): Markup {
  const rows = worstFirst(cases).map((each) => {
    const reasons = reasonsOfCase(each).map((ranks, _, { length }) => {
      const [{ message, detail }] = ranks
      return html`${length > 1 && html`<small>${nameRanks(ranksOf(ranks))}</small> `}${detail ? html`<pre>${detail}</pre>` : html`<div>${message}</div>`}`
    })
    return html`<tr><td><span class="badge ${each.state}">${each.state}</span></td><td>${titleOfCase(each)}</td><td>${describeCaseRanks(each)}</td><td>${each.durationMs} ms</td><td>${reasons}</td></tr>`
  })
  return html`<h4>Cases</h4>${table(['State', 'Case', 'Ranks', 'Time', 'Why'], rows)}`
}
