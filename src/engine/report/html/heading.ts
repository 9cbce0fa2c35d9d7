// The top of the page: how the run ended, and on what it ran.

import { groupBy } from '../../../shared/ranks.ts'
import { plural } from '../../../shared/text.ts'
import { ofRuns } from '../circumstances.ts'
import { describeDifference, differencesOfPrograms, type Fact, factsOf } from '../differences.ts'
import { describeLeased, describeWorlds, STATUS_NOTES } from '../digest.ts'
import { describeRanksUsed } from '../execution.ts'
import { describeLoaded } from '../programs.ts'
import type { Report, ReportedWorld } from '../types.ts'
import { folded, html, type Markup, notice } from './markup.ts'
import { type Row, showDuration, STATE_WORDS } from './rows.ts'

const WARNINGS_SHOWN = 4

function count(rows: Row[]): string {
  return Object.entries(STATE_WORDS)
    .flatMap(([state, word]) => {
      const { length } = rows.filter((row) => row.state === state)
      return length > 0 ? `${length} ${word}` : []
    })
    .join(', ')
}

function countAll(rows: Row[]): string {
  const of = (...kinds: Row['source']['kind'][]): Row[] =>
    rows.filter(({ source }) => kinds.includes(source.kind))
  const [outside, cases] = [of('outside').length, count(of('case'))]
  const tests = count(of('test', 'notRun', 'unfinished')) || 'no tests'
  return `${outside > 0 ? `${plural(outside, 'failure')} outside tests, ` : ''}${tests}${cases && `; cases: ${cases}`}`
}

/** The counts of tests do not explain a run that was interrupted, or that failed outside them. */
function explain({ status }: Report, rows: Row[]): string | undefined {
  const [stuck, outside] = ['unfinished', 'outside'].map((kind) =>
    rows.find(({ source }) => source.kind === kind),
  )
  if (stuck) return `The run was interrupted in ${stuck.title}`
  return STATUS_NOTES[status] ?? (outside && `${outside.title}: ${outside.reason}`)
}

export function pageTitle(report: Report, rows: Row[]): string {
  const status =
    report.status === 'running'
      ? 'Unfinished'
      : report.status.replace(/./, (first) => first.toUpperCase())
  return [`${status}: ${countAll(rows)}`, explain(report, rows)].filter(Boolean).join(' · ')
}

/** Where a pass says less than it would on a GPU for each rank. */
export function caveatOf(world: ReportedWorld): { name: string; text: string } | undefined {
  const { backend, gpus, setup, fallbackReason, virtualGpus } = world
  if (virtualGpus)
    return {
      name: 'Virtual GPUs',
      text: `${describeLeased(world)}. Ranks shared a real one, so a pass says nothing of an interconnect.`,
    }
  const hasNoGpu =
    backend === null && gpus.length === 0 && (setup.backend === 'host' || fallbackReason)
  return backend === 'host' || hasNoGpu
    ? {
        name: 'Host backend',
        text: 'The pool used no GPU and no NCCL, so a pass says nothing of them.',
      }
    : undefined
}

function renderRuns({ runs, lane }: Report): Markup {
  const [first] = runs.toSorted((left, right) => left.startedAt.localeCompare(right.startedAt))
  const parts = [
    lane !== null && `lane ${lane}`,
    first &&
      (runs.length > 1
        ? `${runs.length} runs merged, the first started ${first.startedAt}`
        : `started ${first.startedAt}, took ${showDuration(first.durationMs)}`),
    ...Array.from(ofRuns(runs), ([name, value]) => `${name} ${value}`),
  ]
  return html`<p class="dim">${parts.filter(Boolean).join(' · ')} · <a href="#environment" data-jump>Environment</a></p>`
}

export function renderHeading(report: Report, rows: Row[]): Markup {
  const { status, worlds, tests } = report
  const why = explain(report, rows)
  const caveats = groupBy(
    worlds.flatMap((world) => caveatOf(world) ?? []),
    ({ text }) => text,
  )
  const hasProjects = new Set(worlds.map(({ project }) => project)).size > 1
  const describe = (project: string, facts: Fact[]): string[] =>
    facts
      .filter(({ differs }) => differs)
      .map((fact) => `${hasProjects && project ? `|${project}| ` : ''}${describeDifference(fact)}`)
  const warnings = new Set([
    ...worlds.flatMap((world) => describe(world.project, factsOf(world))),
    ...tests.flatMap((test) => describe(test.project, differencesOfPrograms(test))),
    ...report.warnings,
  ])
  return html`<header><h1><span class="badge ${status}">${status === 'running' ? 'unfinished' : status}</span> ${countAll(rows)}${why && html` <span class="why">${why}</span>`}</h1>
${caveats.map(([{ name, text }]) => html`<p class="caveat"><b>${name}</b> ${text}</p>`)}
${[...describeWorlds(worlds), ...describeLoaded(report), ...describeRanksUsed(report)].map((line) => html`<p>${line}</p>`)}
${renderRuns(report)}${folded([...warnings].map(notice), WARNINGS_SHOWN)}</header>`
}
