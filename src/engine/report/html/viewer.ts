// The script inside report.html. It is inlined as compiled, so it can import types alone.
// All that it shows follows from the address, so any view can be shared, reloaded and gone back to.
/// <reference lib="dom" />
/// <reference lib="dom.iterable" />

import type { PageData, PageRow } from './page-data.ts'

/** `only` is a selection's key. `test` is the open row's title, and empty if all are closed. */
type View = Partial<Record<'q' | 'state' | 'only' | 'page' | 'test', string>>

const ROWS_PER_PAGE = 100
const MARKS: Record<string, string> = { pass: '✓', fail: '✗', blocked: 'blocked:', skip: '–' }

const byId = <T extends HTMLElement>(id: string): T => document.getElementById(id) as T
const search = byId<HTMLInputElement>('search')
const { rows, selections, chunks, rowsPerChunk } = JSON.parse(byId('data').textContent) as PageData
const titles = rows.map(({ title }) => normalize(title))
const texts = rows.map(({ reason }, index) => `${titles[index]} ${normalize(reason)}`)
const selected = new Map(Object.entries(selections))
const unpacked = new Map<number, Promise<string[]>>()

/** A node id of pytest's then reads as its title. */
function normalize(text: string): string {
  return text.toLowerCase().replaceAll('::', ' > ').trim()
}

/** The rows that have every word. One whose title is or ends in the whole text comes first. */
function findRows(typed: string, among: number[]): number[] {
  const text = normalize(typed)
  const words = text.split(/\s+/)
  const weigh = (index: number): number =>
    titles[index] === text ? 2 : Number(titles[index]?.endsWith(` ${text}`))
  return among
    .filter((index) => words.every((word) => texts[index]?.includes(word)))
    .sort((left, right) => weigh(right) - weigh(left))
}

/** The address may come from the page of another run. */
function showMissing({ only, test }: View): void {
  const isTestGone = test && !rows.some(({ title }) => title === test)
  const message = isTestGone
    ? `This report has no test called ${test}.`
    : only && !selected.has(only)
      ? 'No test in this report has the cause or the reason that this link names.'
      : ''
  byId('missing').hidden = !message
  byId('missing').textContent = message
}

function readView(): View {
  return Object.fromEntries(new URLSearchParams(location.hash.slice(1)))
}

function addressOf(view: View): string {
  const given = Object.entries(view).filter(
    ([name, value]) => value || (name === 'test' && value === ''),
  )
  return `#${new URLSearchParams(given).toString()}`
}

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

async function detailsOf(index: number): Promise<string> {
  const chunk = Math.floor(index / rowsPerChunk)
  if (!unpacked.has(chunk)) unpacked.set(chunk, unpack(chunks[chunk] ?? ''))
  return (await unpacked.get(chunk))?.[index % rowsPerChunk] ?? ''
}

function badge(className: string, state: string, text: string): HTMLElement {
  const made = element('span', className, text)
  made.dataset.state = state
  return made
}

/** `view` is the list's, without the open row. */
function renderRow(index: number, view: View, body: string | undefined): HTMLElement {
  const { title, state, reason, ranks, time } = rows[index] as PageRow
  const isOpen = body !== undefined
  const chips = ranks.map(([own, names]) => {
    const chip = badge('chip', own, `${MARKS[own]} ${names}`)
    chip.title = `${names}: ${own}`
    return chip
  })
  const line = element(
    'a',
    'row',
    badge('badge', state, state),
    element(
      'span',
      'title',
      element('span', 'name', title),
      element('small', '', isOpen ? '' : reason),
    ),
    element('span', 'ranks', ...chips, element('small', 'time', time)),
  )
  line.href = addressOf({ ...view, test: isOpen ? '' : title })
  line.ariaExpanded = `${isOpen}`
  line.id = `row-${index}`
  const details = element('div', 'body')
  details.innerHTML = body ?? ''
  return element('div', isOpen ? 'test open' : 'test', line, ...(isOpen ? [details] : []))
}

function showControls({ q = '', state = '', only }: View, found: number[]): void {
  if (search.value !== q) search.value = q
  for (const link of byId('states').querySelectorAll('a')) {
    const own = link.dataset.state ?? ''
    link.href = addressOf({ q, only, state: own })
    link.ariaCurrent = own === state ? 'true' : null
    link.lastElementChild?.replaceChildren(
      `${found.filter((index) => !own || rows[index]?.state === own).length}`,
    )
  }
  const selection = selected.get(only ?? '')
  byId('selection').hidden = !selection
  byId('selection').firstElementChild?.replaceChildren(selection?.label ?? '')
}

function showPages(view: View, page: number, total: number): void {
  for (const [id, target] of [
    ['previous', page - 1],
    ['next', page + 1],
  ] as const) {
    const link = byId<HTMLAnchorElement>(id)
    link.hidden = target < 1 || (target - 1) * ROWS_PER_PAGE >= total
    link.href = addressOf({ ...view, page: `${target}` })
  }
  const [first, last] = [(page - 1) * ROWS_PER_PAGE + 1, Math.min(page * ROWS_PER_PAGE, total)]
  byId('count').textContent = total === 0 ? 'Nothing matches.' : `${first} to ${last} of ${total}`
}

/** Resolves to the open row, once the list is drawn. */
async function show(): Promise<number | undefined> {
  const { hash } = location
  const { q = '', state, only, test, ...given } = readView()
  const found = findRows(q, selected.get(only ?? '')?.rows ?? [...rows.keys()])
  const matches = found.filter((index) => !state || rows[index]?.state === state)
  const named = matches.findIndex((index) => rows[index]?.title === test)
  const asked = named < 0 ? Number(given.page) || 1 : Math.floor(named / ROWS_PER_PAGE) + 1
  const page = Math.max(1, Math.min(Math.floor(asked), Math.ceil(matches.length / ROWS_PER_PAGE)))
  const shown = matches.slice((page - 1) * ROWS_PER_PAGE, page * ROWS_PER_PAGE)
  const isWorthOpening =
    matches.length === 1 || ['fail', 'interrupted'].includes(rows[shown[0] ?? -1]?.state ?? '')
  const open = test === undefined && isWorthOpening ? shown[0] : matches[named]
  showControls({ q, state, only }, found)
  showMissing({ only, test })
  const body = open === undefined ? undefined : await detailsOf(open)
  if (hash !== location.hash) return undefined

  const view = { q, state, only, page: page > 1 ? `${page}` : undefined }
  byId('rows').replaceChildren(
    ...shown.map((index) => renderRow(index, view, index === open ? body : undefined)),
  )
  showPages(view, page, matches.length)
  return open
}

/** Brings what the address names into view. */
async function follow(): Promise<void> {
  const clicked = document.activeElement?.closest('#rows .row')
  const top = clicked?.getBoundingClientRect().top ?? 0
  const open = await show()
  const { test } = readView()
  const again = clicked && document.getElementById(clicked.id)
  if (again && test !== undefined && (test === '' || again.id === `row-${open}`)) {
    // The row stays under the pointer, though one above it may have closed.
    scrollBy(0, again.getBoundingClientRect().top - top)
    again.focus({ preventScroll: true })
  } else if (test && open !== undefined) {
    byId(`row-${open}`).scrollIntoView()
    byId(`row-${open}`).focus({ preventScroll: true })
  } else if (location.hash) byId('tests').scrollIntoView()
}

async function copy(button: HTMLElement): Promise<void> {
  const command = button.previousElementSibling as HTMLElement
  getSelection()?.selectAllChildren(command)
  try {
    await navigator.clipboard.writeText(command.textContent)
    button.textContent = 'Copied'
  } catch {
    // A page that is served over plain HTTP has no clipboard.
    button.textContent = 'Press Ctrl+C'
  }
}

function onClick(event: MouseEvent): void {
  const target = (event.target as Element).closest<HTMLElement>('a, [data-copy]')
  if (target?.hasAttribute('data-copy')) return void copy(target)
  if (!(target instanceof HTMLAnchorElement) || event.ctrlKey || event.metaKey || event.shiftKey)
    return
  // The browser would scroll by itself, and do nothing for a link to the present address.
  event.preventDefault()
  if (target.hasAttribute('data-jump')) {
    const section = byId(target.hash.slice(1))
    if (section instanceof HTMLDetailsElement) section.open = true
    return section.scrollIntoView()
  }
  if (target.hash !== location.hash) history.pushState(null, '', target.hash || '#')
  void follow()
}

search.addEventListener('input', () => {
  // A search is of all causes.
  history.replaceState(null, '', addressOf({ q: search.value, state: readView().state }))
  void show()
})
addEventListener('click', onClick)
addEventListener('popstate', () => void follow())
history.scrollRestoration = 'manual'
void follow()
