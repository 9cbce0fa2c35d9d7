import type { ProgramCase } from '../../../shared/protocol/programs.ts'
import { groupBy, nameRanks, ranksOf } from '../../../shared/ranks.ts'
import { titleOfCase } from '../../verdicts/program-cases.ts'
import { countTests, titleOf } from '../digest.ts'
import { describeProgram } from '../programs.ts'
import { quoteWord } from '../reproduce.ts'
import type { ReportedTest } from '../types.ts'
import { badge, html, type Markup } from './markup.ts'
import { foldRanks, type RowList } from './rows.ts'

const FAILED_CASES_SHOWN = 10

/** This part says how each rank's program ended, and leaves the rank's state to the table of ranks. */
export function renderProgram(program: ReportedTest['programs'][number]): Markup {
  const endings = groupBy(program.copies, ({ exitCode, signal }) => signal ?? exitCode).map(
    (bucket) => {
      const [{ exitCode, signal }] = bucket
      return `${signal ?? (exitCode === null ? 'no status' : `status ${exitCode}`)} on ${nameRanks(ranksOf(bucket))}`
    },
  )
  return html`<h4>Program</h4><pre>${program.command.map(quoteWord).join(' ')}</pre><p>It ${program.timedOut && 'timed out, and '}ended with ${endings.join('; ')}.</p><p class="dim">It ${describeProgram(program)}.</p>${program.notes?.map((note) => html`<p class="warning">Note: ${note}</p>`)}`
}

/** Every rank's own error or reason. */
export function renderCase({ ranks }: ProgramCase): Markup[] {
  return foldRanks(ranks, ({ message, detail }) => `${message}\n${detail}`).map((group) => {
    const [{ state, message, detail }] = group
    const text = detail.includes(message) ? detail : `${message}\n${detail}`.trim()
    return html`<h4>${badge(state)} ${nameRanks(ranksOf(group))}</h4>${text && html`<div${state === 'fail' && html` class="error"`}><pre>${text}</pre></div>`}`
  })
}

/** Each case has a row of its own. */
export function renderCases(test: ReportedTest, list: RowList): Markup {
  const { cases } = test
  const failed = cases.filter(({ state }) => state === 'fail').slice(0, FAILED_CASES_SHOWN)
  return html`<h4>Cases</h4><p><a href="${list.linkTo(`cases ${titleOf(test)}`, `Cases of ${titleOf(test)}`, cases)}">${countTests({ tests: cases })}</a></p>${failed.map(
    (each) =>
      html`<p>${badge(each.state)} <a href="${list.linkToRow(each)}">${titleOfCase(each)}</a></p>`,
  )}`
}
