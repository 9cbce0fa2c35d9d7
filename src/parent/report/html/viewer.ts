// The script inside report.html. It is inlined as compiled, so it can import types alone.
/// <reference lib="dom" />

import type { PageData, PageRow } from './page-data.ts'

const ROWS_AT_A_TIME = 200
const MARKS: Record<string, string> = { pass: '✓', fail: '✗', blocked: '…', skip: '–' }

const byId = <T extends HTMLElement>(id: string): T => document.getElementById(id) as T
const [search, stateFilter, list, more] = [
  byId<HTMLInputElement>('search'),
  byId<HTMLSelectElement>('state'),
  byId('rows'),
  byId('more'),
]
const { rows, chunks, testsPerChunk } = JSON.parse(byId('data').textContent) as PageData
const widest = rows.reduce((most, { ranks }) => Math.max(most, ranks.length), 0)
const unpacked = new Map<number, Promise<string[]>>()
let matches: [number, PageRow][] = []

function element<Tag extends keyof HTMLElementTagNameMap>(
  tag: Tag,
  className: string,
  ...children: (Node | string)[]
): HTMLElementTagNameMap[Tag] {
  const made = document.createElement(tag)
  made.className = className
  made.append(...children)
  return made
}

function unpack(base64: string): Promise<string[]> {
  const bytes = Uint8Array.from(atob(base64), (character) => character.charCodeAt(0))
  return new Response(
    new Blob([bytes]).stream().pipeThrough(new DecompressionStream('gzip')),
  ).json() as Promise<string[]>
}

async function fill(body: HTMLElement, index: number): Promise<void> {
  const chunk = Math.floor(index / testsPerChunk)
  if (!unpacked.has(chunk)) unpacked.set(chunk, unpack(chunks[chunk] ?? ''))
  body.innerHTML = (await unpacked.get(chunk))?.[index % testsPerChunk] ?? ''
}

function renderRow([index, { title, state, ranks }]: [number, PageRow]): HTMLElement {
  const cells = Array.from({ length: widest }, (_, rank) => {
    const cell = element('span', ranks[rank] ?? '', MARKS[ranks[rank] ?? ''] ?? '')
    if (ranks[rank]) cell.title = `rank ${rank}: ${ranks[rank]}`
    return cell
  })
  const summary = element(
    'summary',
    'row',
    element('span', `badge ${state}`, state),
    element('span', 'title', title),
    element('span', 'cells', ...cells),
  )
  const body = element('div', 'body')
  const details = element('details', '', summary, body)
  details.addEventListener('toggle', () => void fill(body, index), { once: true })
  details.open = state === 'fail' && index === matches[0]?.[0]
  return details
}

function showMore(): void {
  const shown = list.childElementCount
  list.append(...matches.slice(shown, shown + ROWS_AT_A_TIME).map(renderRow))
  more.hidden = list.childElementCount === matches.length
  byId('count').textContent = `${list.childElementCount} of ${matches.length} shown`
}

function applyFilters(): void {
  const cause = /^#cause=(\d+)$/.exec(location.hash)?.[1]
  const words = search.value.toLowerCase().split(/\s+/)
  matches = Array.from(rows.entries()).filter(
    ([, row]) =>
      (cause === undefined || row.cause === Number(cause)) &&
      [row.state, ''].includes(stateFilter.value) &&
      words.every((word) => row.title.toLowerCase().includes(word)),
  )
  byId('all').hidden = cause === undefined
  list.replaceChildren()
  showMore()
}

byId('rank-numbers').append(
  ...Array.from({ length: widest }, (_, rank) => element('span', '', `${rank}`)),
)
for (const control of [search, stateFilter]) control.addEventListener('input', applyFilters)
more.addEventListener('click', showMore)
addEventListener('hashchange', applyFilters)
applyFilters()
