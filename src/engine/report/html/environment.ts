import type { WorldStart } from '../../../shared/protocol/facts.ts'
import { plural } from '../../../shared/text.ts'
import { type Fact, factsOf } from '../differences.ts'
import { describeWorlds } from '../digest.ts'
import type { ReportedWorld } from '../types.ts'
import { html, type Markup, table } from './markup.ts'
import { showDuration } from './rows.ts'

function describeStarts(starts: WorldStart[]): string | undefined {
  const [first] = starts
  const span = (field: 'importMs' | 'backendMs', subject: string): string[] => {
    const times = starts.flatMap((start) => start[field] ?? []).sort((left, right) => left - right)
    const ends = new Set([...times.slice(0, 1), ...times.slice(-1)].map(showDuration))
    return times.length > 0 ? [`${subject} took ${[...ends].join(' to ')}.`] : []
  }
  return (
    first &&
    [
      `Started ${starts.length > 1 ? `${plural(starts.length, 'time')}, first ` : ''}at ${first.at}.`,
      ...span('importMs', 'Starting the ranks and importing the file'),
      ...span('backendMs', 'Starting the backend'),
    ].join(' ')
  )
}

function renderFact({ name, values, differs }: Fact): Markup {
  const lines = values.map(
    ({ ranks, value }) =>
      html`<div>${ranks && html`<small>${ranks}</small> `}<code>${value}</code></div>`,
  )
  return html`<tr${differs && html` class="differs"`}><th scope="row">${name}${differs && html` <span class="badge blocked">differs</span>`}</th><td>${lines}</td></tr>`
}

function renderWorld(world: ReportedWorld, isOnly: boolean): Markup {
  const { id, project, setup, starts = [] } = world
  const facts = factsOf(world).sort((left, right) => Number(right.differs) - Number(left.differs))
  const labels = [project, setup.lane !== null && `lane ${setup.lane}`].filter(Boolean)
  const started = describeStarts(starts)
  return html`<details id="world-${id}"${(isOnly || facts[0]?.differs) && html` open`}><summary>World ${id}${labels.length > 0 && ` (${labels.join(', ')})`}: ${describeWorlds([world])}</summary>${started && html`<p class="dim">${started}</p>`}${facts.length > 0 && table(['Fact', 'Value'], facts.map(renderFact))}</details>`
}

export function renderEnvironment(worlds: ReportedWorld[]): Markup {
  return html`<section id="environment"><h2>Environment</h2>${worlds.length === 0 && html`<p class="dim">No ranks were started.</p>`}${worlds.map((world) => renderWorld(world, worlds.length === 1))}</section>`
}
