// Vitest's `--tags-filter`, which it applies only inside its own runner.

import { escapeRegExp, show } from '../../../shared/text.ts'

type Filter = (tags: string[]) => boolean

/** `not` binds most tightly, and then `and`. Throws if the expression has no meaning. */
export function readTagsFilter(expression: string): Filter {
  const tokens: string[] = expression.match(/[()!]|&&|\|\||[^\s()!&|]+|\S/g) ?? []
  const refuse = (): never => {
    throw new Error(
      `The tags filter ${show(expression)} cannot be read. Join tags with and, or, not and brackets.`,
    )
  }
  const take = (pattern: RegExp): string | undefined =>
    pattern.test(tokens[0] ?? '') ? tokens.shift() : undefined
  const readOne = (): Filter => {
    if (take(/^(not|!)$/i)) {
      const inner = readOne()
      return (tags) => !inner(tags)
    }
    if (take(/^\($/)) {
      const inner = readAny()
      return take(/^\)$/) ? inner : refuse()
    }
    const tag = take(/^(?!(and|or)$)[^()&|]+$/i) ?? refuse()
    const pattern = new RegExp(`^${tag.split('*').map(escapeRegExp).join('.*')}$`)
    return (tags) => tags.some((each) => pattern.test(each))
  }
  const readList = (separator: RegExp, read: () => Filter): Filter[] => [
    read(),
    ...(take(separator) ? readList(separator, read) : []),
  ]
  const readAll = (): Filter => {
    const all = readList(/^(and|&&)$/i, readOne)
    return (tags) => all.every((each) => each(tags))
  }
  const readAny = (): Filter => {
    const any = readList(/^(or|\|\|)$/i, readAll)
    return (tags) => any.some((each) => each(tags))
  }
  const filter = readAny()
  return tokens.length === 0 ? filter : refuse()
}
