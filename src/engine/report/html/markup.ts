/** Text that is already HTML. Only `html` makes it, so anything else is escaped. */
export class Markup {
  readonly text: string

  constructor(text: string) {
    this.text = text
  }
}

export type Content = Markup | string | number | false | null | undefined | readonly Content[]

function render(content: Content): string {
  if (content instanceof Markup) return content.text
  if (typeof content === 'object' && content) return content.map(render).join('')
  if (content === false || content === null || content === undefined) return ''
  return `${content}`.replace(/[&<>"']/g, (character) => `&#${character.charCodeAt(0)};`)
}

export function html(parts: TemplateStringsArray, ...contents: Content[]): Markup {
  return new Markup(parts.reduce((text, part, index) => text + render(contents[index - 1]) + part))
}

/** The first `shown` of them, and the rest behind a click. */
export function folded(items: Content[], shown: number): Markup {
  const rest = items.slice(shown)
  return html`${items.slice(0, shown)}${rest.length > 0 && html`<details class="rest"><summary>and ${rest.length} more</summary>${rest}</details>`}`
}

export function notice(text: string): Markup {
  return html`<p class="warning">${text}</p>`
}

export function badge(state: string): Markup {
  return html`<span class="badge" data-state="${state}">${state}</span>`
}

export function table(heads: Content[], rows: Content): Markup {
  return html`<div class="scroll"><table><thead><tr>${heads.map((head) => html`<th>${head}</th>`)}</tr></thead><tbody>${rows}</tbody></table></div>`
}
