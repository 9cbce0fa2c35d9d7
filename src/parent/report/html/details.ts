import { CAPABILITY_NAMES } from '../../../shared/protocol/facts.ts'
import { groupBy, nameRanks, ranksOf } from '../../../shared/ranks.ts'
import { plural } from '../../../shared/text.ts'
import { describeBackendType } from '../digest.ts'
import type { Failure, ReportedError, ReportedGroup, ReportedRank, ReportedTest } from '../types.ts'
import { html, type Markup, table } from './markup.ts'
import { renderCases, renderProgram } from './programs.ts'
import { renderTimeline } from './timeline.ts'

function renderError({ name, message, diff, stack = '' }: ReportedError): Markup {
  const frames = stack
    .split('\n')
    .filter((line) => /^\s+at /.test(line) && !/node_modules|node:|<anonymous>/.test(line))
  const changes = diff
    ?.split('\n')
    .map(
      (line) =>
        html`<span class="${line.startsWith('+') ? 'added' : line.startsWith('-') ? 'removed' : ''}">${line}\n</span>`,
    )
  return html`<pre class="error"><b>${name}</b>: ${message}${changes && html`\n\n${changes}`}<span class="dim">${frames.slice(0, 5).map((frame) => `\n${frame}`)}</span></pre>`
}

export function renderFailure({ errors, reproduce }: Failure): Markup {
  return html`${errors.map(renderError)}${reproduce && html`<h4>Reproduce</h4><pre class="command">${reproduce}</pre>`}`
}

function renderRanks(ranks: ReportedRank[]): Markup {
  const rows = groupBy(ranks, ({ state, assertions, errors }) =>
    JSON.stringify([state, assertions, errors.map(({ message }) => message)]),
  ).map((group) => {
    const [{ state, assertions, errors }] = group
    const slowest = Math.max(...group.map(({ durationMs }) => durationMs))
    return html`<tr><td>${nameRanks(ranksOf(group))}</td><td><span class="badge ${state}">${state}</span></td><td>${assertions}</td><td>${slowest} ms</td><td>${errors.map(({ name }) => name).join(', ')}</td></tr>`
  })
  const output = groupBy(
    ranks.filter((rank) => rank.output),
    (rank) => rank.output,
  ).map(
    (group) => html`<h4>Output of ${nameRanks(ranksOf(group))}</h4><pre>${group[0].output}</pre>`,
  )
  return html`<h4>Ranks</h4>${table(['Ranks', 'State', 'Assertions', 'Time', 'Errors'], rows)}${output}`
}

function renderGroups(groups: ReportedGroup[]): Markup {
  const rows = groups.map(({ name, ranks, backend }) => {
    const { transports, capabilities, wraps } = backend
    const flags = CAPABILITY_NAMES.map(
      (capability) => html`<td>${String(capabilities[capability])}</td>`,
    )
    return html`<tr><td>${name}</td><td>${ranks.join(', ')}</td><td>${describeBackendType(backend)}</td><td>${transports.join(', ') || (wraps ? 'unknown' : 'none used')}</td>${flags}</tr>`
  })
  return html`<h4>Groups</h4>${table(['Group', 'World ranks', 'Backend', 'Transports', ...CAPABILITY_NAMES], rows)}`
}

export function renderDetails(test: ReportedTest): Markup {
  const { note, attempts, afterRestart, ranks, groups, world, state } = test
  const remarks = [
    note,
    attempts > 1 && plural(attempts, 'attempt'),
    afterRestart && 'run after a restart of the ranks',
    world === null ? 'did not run' : `world ${world}`,
  ]
  return html`<p class="dim">${remarks.filter(Boolean).join(' · ')}</p>${renderFailure(test)}${test.cases.length > 0 && renderCases(test.cases)}${test.programs.map(renderProgram)}${renderTimeline(ranks, state === 'fail')}${ranks.length > 0 && renderRanks(ranks)}${groups.length > 0 && renderGroups(groups)}`
}
