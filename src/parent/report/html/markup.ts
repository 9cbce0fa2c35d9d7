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

export function table(heads: Content[], rows: Content): Markup {
  return html`<div class="scroll"><table><thead><tr>${heads.map((head) => html`<th>${head}</th>`)}</tr></thead><tbody>${rows}</tbody></table></div>`
}
