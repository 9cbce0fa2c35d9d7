// Settings that a file makes in a comment, such as `// @nccl-world-size 4`.

import { distance } from 'fastest-levenshtein'
import { checkChoice } from '../checks.ts'
import { type CommentSyntax, JAVASCRIPT, LINE_BREAK } from './comments.ts'
import { checkWorldSize } from './fields.ts'
import { readWord } from './typed-text.ts'
import type { WorldSize } from './types.ts'
import { PERS } from './types.ts'

export interface CommentSetting<Value> {
  /** Without the `@`. */
  name: string
  /** A value for messages to show. */
  example: string
  /** Matches the start of what looks like a value, and so tells a setting from prose. */
  looksLikeValue: RegExp
  check(subject: string, word: string | number): Value
}

export const WORLD_SIZE: CommentSetting<WorldSize> = {
  name: 'nccl-world-size',
  example: '4',
  looksLikeValue: /^["'`]?(\d+|gpus)\b["'`]?/i,
  check: checkWorldSize,
}

export const PER: CommentSetting<(typeof PERS)[number]> = {
  name: 'nccl-per',
  example: 'rank',
  looksLikeValue: /^["'`]?(rank|node)s?\b["'`]?/i,
  check: (subject, word) => checkChoice(subject, word, PERS),
}

const VALUE = /^\s*("[^"]*"|'[^']*'|[^\s*]*?)[;,.]?(?:\s|\*|\/\/|#|$)/
const MOST_SLIPS = 3

/** What follows the setting's name, if the line is a comment that starts with it. */
function findSetting(
  line: string,
  { name }: CommentSetting<unknown>,
  { opening }: CommentSyntax,
): string | undefined {
  const tag = name.replaceAll('-', '[-_ ]?')
  return new RegExp(`${opening.source}@${tag}\\b\\s*[:=]?(.*)$`, 'i').exec(line)?.[1]
}

/** The value that a file gives a setting, if it does. */
export function readComment<Value>(
  source: string,
  setting: CommentSetting<Value>,
  syntax: CommentSyntax,
): Value | undefined {
  const values = new Set<Value>()
  for (const line of source.split(LINE_BREAK)) {
    const rest = line.includes('@') ? findSetting(line, setting, syntax) : undefined
    if (rest === undefined) continue
    const word = readWord(VALUE.exec(rest)?.[1] ?? rest)
    values.add(setting.check(`The @${setting.name} comment`, word))
  }
  if (values.size > 1) {
    throw new RangeError(
      `The file has @${setting.name} comments for ${[...values].join(' and ')}. A file runs with one: keep one, or split the file.`,
    )
  }
  return [...values][0]
}

export function readWorldSizeComment(source: string, syntax = JAVASCRIPT): WorldSize | undefined {
  return readComment(source, WORLD_SIZE, syntax)
}

function lettersOf(text: string): string {
  return text.toLowerCase().replace(/[^a-z]/g, '')
}

/** Whether the text starts with something like the setting's name, and goes on as no prose would. */
function isMeantAs(text: string, { name, looksLikeValue }: CommentSetting<unknown>): boolean {
  const isTag = /^[@＠]/.test(text)
  // A tag may leave the prefix out. Without the `@`, "world size 4" is only a remark.
  const names = [name, `vitest-${name}`, ...(isTag ? [name.replace('nccl-', '')] : [])]
  return Array.from(text.slice(0, 2 * name.length).matchAll(/[a-z]+/gi)).some((word) => {
    const end = word.index + word[0].length
    if (!/^[@＠#\w]/.test(text) || /[`'"]/.test(text.slice(0, end))) return false
    const typed = lettersOf(text.slice(0, end))
    const slips = (known: string): number => Math.min(MOST_SLIPS, known.length / 4)
    if (!names.map(lettersOf).some((known) => distance(typed, known) <= slips(known))) return false
    const rest = text.slice(end).replace(/^[\s:=(-]+/, '')
    const after = rest.replace(looksLikeValue, '')
    if (isTag) return rest === '' || after !== rest
    const isOneWord = !/\s/.test(text.slice(0, end))
    return after !== rest && (isOneWord || !/[a-z]/i.test(after))
  })
}

/** A warning for each comment that was meant as one of `settings`, and is not read as written. */
export function findIgnoredComments(
  source: string,
  settings: readonly CommentSetting<unknown>[],
  syntax: CommentSyntax,
): { line: number; warning: string }[] {
  const lines = source.split(LINE_BREAK)
  const formOf = ({ name, example }: CommentSetting<unknown>): string =>
    `\`${syntax.mark} @${name} ${example}\``

  const judge = (line: string, text: string): string | undefined => {
    for (const setting of settings) {
      const rest = findSetting(line, setting, syntax)?.trim()
      if (rest === undefined) continue
      const [first = '', value] = VALUE.exec(rest) ?? []
      const next = rest.slice(first.length).replace(/^(?:[\s,;|&+*x×–-]|\/(?!\/)|or|and|to)+/i, '')
      return setting.looksLikeValue.test(next)
        ? `Only ${value} counts in \`${text}\`. Give one value, as in ${formOf(setting)}, and use ncclMatrix for several.`
        : undefined
    }
    // A tag may also follow a sentence, or another tag.
    const starts = [text, ...text.split(text.startsWith('@') ? /\s(?=@)/ : /\.\s+(?=@)/).slice(1)]
    const meant = settings.filter((setting) => starts.some((start) => isMeantAs(start, setting)))
    const isUnknownTag =
      /^@nccl[-_]/i.test(text) && !settings.some(({ name }) => text.startsWith(`@${name}`))
    if (meant.length === 0 && !isUnknownTag) return undefined
    const forms = (meant.length > 0 ? meant : settings).map(formOf).join(' or ')
    return `The comment \`${text}\` has no effect. Write ${forms} on a line of its own.`
  }

  return Array.from(syntax.commentsOf(source)).flatMap(({ line, text }) => {
    const warning = judge(lines[line - 1] ?? '', text)
    return warning ? [{ line, warning }] : []
  })
}
