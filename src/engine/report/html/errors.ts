import { isLibraryFrame, shortenInstalled } from '../../../shared/parsers/python.ts'
import { groupBy, nameRanks, ranksOf } from '../../../shared/ranks.ts'
import { plural } from '../../../shared/text.ts'
import { type StackFrame, userFrames } from '../../verdicts/failing-line.ts'
import type { Failure, RankOutput, ReportedError } from '../types.ts'
import { type Content, html, type Markup } from './markup.ts'

/** Fewer frames of libraries in a row than this are not worth a click. */
const FEWEST_FOLDED = 3

function isInstalled({ place }: StackFrame): boolean {
  return isLibraryFrame({ file: place }) || place.includes('node_modules/')
}

function renderFrame(frame: StackFrame): Markup {
  const place = shortenInstalled(frame.place).replace(/.*node_modules\//, '')
  return html`<div class="${isInstalled(frame) ? 'dim' : 'own'}">at ${place}${frame.name && html` <span class="dim">in ${frame.name}</span>`}</div>`
}

/** The innermost frame and the user's own, with each long run of a library's folded. */
function renderFrames([innermost, ...outer]: StackFrame[]): Content {
  let ownSoFar = 0
  const runs = groupBy(outer, (frame) => (isInstalled(frame) ? `after ${ownSoFar}` : ++ownSoFar))
  const rest = runs.map((run) =>
    run.length < FEWEST_FOLDED
      ? run.map(renderFrame)
      : html`<details class="dim"><summary>${plural(run.length, 'frame')} of libraries</summary>${run.map(renderFrame)}</details>`,
  )
  return innermost && html`<div class="frames">${renderFrame(innermost)}${rest}</div>`
}

function renderError(error: ReportedError, times: number): Markup {
  const { name, message, diff } = error
  const changes = diff
    ?.split('\n')
    .map(
      (line) =>
        html`<span class="${line.startsWith('+') ? 'added' : line.startsWith('-') ? 'removed' : ''}">${line}\n</span>`,
    )
  // Wrapped lines would move a mismatch's ^ away from what it points at.
  const isTable = name === 'CallMismatchError'
  return html`<div class="error"><pre${isTable && html` class="table" tabindex="0"`}><b>${name}</b>: ${message}${changes && html`\n\n${changes}`}</pre>${renderFrames(userFrames(error))}${times > 1 && html`<small>${times} times</small>`}</div>`
}

export function renderFailure({ errors, reproduce }: Failure): Markup {
  const distinct = groupBy(errors, (error) => JSON.stringify(error))
  return html`${distinct.map((alike) => renderError(alike[0], alike.length))}${
    reproduce &&
    html`<h4>Reproduce</h4><div class="command"><pre>${reproduce}</pre><button type="button" data-copy aria-live="polite">Copy</button></div>`
  }`
}

export function renderOutputs(outputs: RankOutput[]): Markup[] {
  return groupBy(
    outputs.filter(({ output }) => output),
    ({ output }) => output,
  ).map((group) => {
    const [{ rank, output, isOutputCut }] = group
    const cut =
      isOutputCut &&
      html`<p class="dim">It was cut, and this is its end. rank-${rank}.log in the run's folder has the rest.</p>`
    return html`<h4>Output of ${nameRanks(ranksOf(group))}</h4>${cut}<div class="output" tabindex="0"><pre>${output}</pre></div>`
  })
}
