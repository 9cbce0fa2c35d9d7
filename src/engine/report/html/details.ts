// What a row shows when it is opened.

import { CAPABILITY_NAMES } from '../../../shared/protocol/facts.ts'
import { nameRanks, ranksOf } from '../../../shared/ranks.ts'
import { plural } from '../../../shared/text.ts'
import { describeDifference, differencesOfPrograms, factsOf } from '../differences.ts'
import { describeBackendType, describeWhyNotRun, describeWorlds } from '../digest.ts'
import { describeProgram } from '../programs.ts'
import { describeSearch } from '../races.ts'
import { describeSnapshot } from '../snapshot-text.ts'
import type { Failure, Report, ReportedGroup, ReportedTest } from '../types.ts'
import { describeRunAlone } from '../workers.ts'
import { renderFailure, renderOutputs } from './errors.ts'
import { caveatOf } from './heading.ts'
import { badge, type Content, html, type Markup, notice, table } from './markup.ts'
import { renderCase, renderCases, renderProgram } from './programs.ts'
import { foldRanks, isFlaky, type RowList, showDuration, type Source } from './rows.ts'
import { renderTimeline } from './timeline.ts'

function renderRanks({ ranks, nodeId }: ReportedTest): Markup {
  // Python's assertions are not counted.
  const isCounted = nodeId === undefined
  const rows = foldRanks(ranks, ({ assertions, errors }) =>
    JSON.stringify([assertions, errors.map(({ message }) => message)]),
  ).map((group) => {
    const [{ state, assertions, errors }] = group
    const slowest = Math.max(...group.map(({ durationMs }) => durationMs))
    return html`<tr><td>${nameRanks(ranksOf(group))}</td><td>${badge(state)}</td>${isCounted && html`<td>${assertions}</td>`}<td>${showDuration(slowest)}</td><td>${errors.map(({ name }) => name).join(', ')}</td></tr>`
  })
  return html`<h4>Ranks</h4>${table(['Ranks', 'State', ...(isCounted ? ['Assertions'] : []), 'Time', 'Errors'], rows)}`
}

/** Nothing is known of the transports and capabilities of a program's groups, so those columns go. */
function renderGroups(groups: ReportedGroup[]): Markup {
  const hasOwn = groups.some(({ backend }) => !backend.wraps)
  const rows = groups.map(({ name, ranks, backend }) => {
    const { transports, capabilities, wraps } = backend
    const known = [
      transports.join(', ') || (wraps ? 'unknown' : 'none used'),
      ...CAPABILITY_NAMES.map((each) => `${capabilities[each]}`),
    ]
    const members = ranks.every((rank, index) => rank > (ranks[index - 1] ?? -1))
      ? nameRanks(ranks)
      : `ranks ${ranks.join(', ')}`
    return html`<tr>${[name, members, describeBackendType(backend), ...(hasOwn ? known : [])].map((text) => html`<td>${text}</td>`)}</tr>`
  })
  return html`<h4>Groups</h4>${table(['Group', 'Members', 'Backend', ...(hasOwn ? ['Transports', ...CAPABILITY_NAMES] : [])], rows)}`
}

function renderStacks(stacks: string): Markup {
  return html`<details><summary>Every thread's whole stack</summary><div class="output" tabindex="0"><pre>${stacks}</pre></div></details>`
}

/** Renders the rows of one report. What is said of a world is worked out once. */
export class Details {
  readonly #list: RowList
  readonly #worlds: Map<number | null, { line: Markup; differences: Markup[] }>

  constructor({ worlds }: Report, list: RowList) {
    this.#list = list
    this.#worlds = new Map(
      worlds.map((world) => {
        const caveat = caveatOf(world)
        const line = html`<p class="dim">${caveat && html`<span class="tag">${caveat.name}</span> `}<a href="#world-${world.id}" data-jump>World ${world.id}</a>: ${describeWorlds([world])}${world.pytest && `. It ${describeProgram(world.pytest)}`}</p>`
        const differences = factsOf(world).filter(({ differs }) => differs)
        return [
          world.id,
          { line, differences: differences.map((each) => notice(describeDifference(each))) },
        ]
      }),
    )
  }

  render(source: Source): Markup {
    switch (source.kind) {
      case 'test':
        return this.#renderTest(source.entry)
      case 'case':
        return html`${renderCase(source.entry)}<p>It is a case of a program that <a href="${this.#list.linkToRow(source.test)}">this test</a> launched.</p>`
      case 'outside':
        return html`<p class="dim">It failed outside any test.</p>${this.#renderFailure(source.entry)}${renderOutputs(source.entry.outputs ?? [])}${this.#worlds.get(source.entry.world)?.line}`
      case 'unfinished':
        return html`<p>It was running when the run was interrupted${source.entry.outputs.length === 0 && ', and had printed nothing'}.</p>${source.entry.snapshot && html`<div class="error"><pre>${describeSnapshot(source.entry, 'had been running', source.entry.snapshot)}</pre></div>`}${renderOutputs(source.entry.outputs)}`
      case 'notRun': {
        const { lanes } = source.entry
        return html`<p>It was ${describeWhyNotRun(source.entry)}.${lanes.length > 0 && ` It runs in ${lanes.length > 1 ? 'the lanes' : 'lane'} ${lanes.join(', ')}.`}</p>`
      }
    }
  }

  #renderFailure(failure: Failure): Content {
    return (
      failure.errors.length > 0 && [
        this.#worlds.get(failure.world)?.differences,
        renderFailure(failure),
      ]
    )
  }

  #renderTest(test: ReportedTest): Markup {
    const { note, attempts, afterRestart, ranks, groups, cases, programs, state } = test
    const remarks = [
      note,
      isFlaky(test)
        ? `It passed on a retry, in ${plural(attempts, 'attempt')}. The errors are those of the earlier ones`
        : attempts > 1 && plural(attempts, 'attempt'),
      afterRestart && 'run after a restart of the ranks',
      test.worker !== undefined && `run by worker gw${test.worker}`,
      test.race && describeSearch(test.race),
      test.ranAgainAlone && `It ${describeRunAlone(test)}`,
      attempts === 0 && state !== 'fail' && !note && 'It did not run',
    ].filter(Boolean)
    return html`${[
      remarks.length > 0 && html`<p class="remarks">${remarks.join(' · ')}</p>`,
      differencesOfPrograms(test).map((each) => notice(describeDifference(each))),
      this.#renderFailure(test),
      [test, ...programs].map(({ stacks }) => stacks && renderStacks(stacks)),
      cases.length > 0 && renderCases(test, this.#list),
      programs.map((program) => [renderProgram(program), renderTimeline(program.calls ?? [])]),
      renderTimeline(ranks),
      ranks.length > 0 && renderRanks(test),
      renderOutputs(foldRanks(ranks).flat()),
      groups.length > 0 && renderGroups(groups),
      this.#worlds.get(test.world)?.line,
    ]}`
  }
}
