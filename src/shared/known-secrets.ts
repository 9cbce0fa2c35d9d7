// The secret values that this process has come across. They are masked in all that the pool stores or prints.

import { existsSync } from 'node:fs'
import { findSecretsInArguments, findSecretsInVariable, MASK } from './parsers/secrets.ts'
import { escapeRegExp } from './text.ts'

/** A shorter value, such as `test`, would be found in text that has nothing to do with it. */
const SHORTEST_SECRET = 8
const SHORTEST_END = 6
/** Their values are the pool's own words, which a reader of the report depends on. */
const OWN_WORDS = new Set(['status', 'state', 'kind', 'code', 'backend', 'sharing', 'refusal'])

const known = new Set<string>()
let pattern: RegExp | undefined

function learn(secrets: string[]): void {
  // Output is labelled line by line, and Python and JSON print a value with escapes.
  const forms = secrets
    .filter(
      (secret) => secret.length >= SHORTEST_SECRET && !known.has(secret) && !existsSync(secret),
    )
    .flatMap((secret) => [secret, JSON.stringify(secret).slice(1, -1), ...secret.split(/\s*\n\s*/)])
    .filter((form) => form.length >= SHORTEST_SECRET && !form.includes(MASK))
  if (forms.length === 0) return
  for (const form of forms) known.add(form)
  const longestFirst = [...known].sort((left, right) => right.length - left.length)
  pattern = new RegExp(longestFirst.map(escapeRegExp).join('|'), 'g')
}

export function learnSecrets(env: NodeJS.ProcessEnv, command: readonly string[] = []): void {
  learn([
    ...Object.entries(env).flatMap(([name, value = '']) => findSecretsInVariable(name, value)),
    ...findSecretsInArguments(command).flat(),
  ])
}

export function knowsSecrets(): boolean {
  return pattern !== undefined
}

/** pytest shortens a long value to its two ends, with `...` between them. */
function maskEnds(part: string, index: number, { length }: string[]): string {
  let text = part
  for (const secret of known) {
    const tail = text.slice(0, secret.length).indexOf(secret.slice(-SHORTEST_END)) + SHORTEST_END
    if (index > 0 && tail >= SHORTEST_END && secret.endsWith(text.slice(0, tail)))
      text = `${MASK}${text.slice(tail)}`
    const head = text.indexOf(secret.slice(0, SHORTEST_END), text.length - secret.length)
    if (index < length - 1 && head >= 0 && secret.startsWith(text.slice(head)))
      text = `${text.slice(0, head)}${MASK}`
  }
  return text
}

export function maskText(text: string): string {
  if (!pattern) return text
  const masked = text.replace(pattern, MASK)
  return masked.includes('...') ? masked.split('...').map(maskEnds).join('...') : masked
}

/** A secret that is named as one is masked here however short it is. */
export function maskArguments(command: readonly string[]): string[] {
  learnSecrets({}, command)
  return findSecretsInArguments(command).map((secrets, index) =>
    maskText(
      secrets
        .filter((secret) => !existsSync(secret))
        .reduce((word, secret) => maskValue(word, secret), command[index] ?? ''),
    ),
  )
}

/** A short value may also be a part of its own name, as in `--password=pass`. */
function maskValue(word: string, secret: string): string {
  if (secret.length >= SHORTEST_SECRET) return word.replaceAll(secret, MASK)
  return word.replace(new RegExp(`(?<=^|[=:\\s"'])${escapeRegExp(secret)}(?![\\w-])`, 'g'), MASK)
}

/** A copy of plain data, with every text in it masked. */
export function maskData<Data>(data: Data): Data {
  const copies = new Map<object, object>()
  const mask = (value: unknown): unknown => {
    if (typeof value === 'string') return maskText(value)
    if (typeof value !== 'object' || value === null) return value
    const isPlain =
      Array.isArray(value) || [Object.prototype, null].includes(Object.getPrototypeOf(value))
    if (!isPlain) return value
    const earlier = copies.get(value)
    if (earlier) return earlier
    const copy = Array.isArray(value) ? [] : { ...value }
    copies.set(value, copy)
    for (const [key, each] of Object.entries(value))
      Reflect.set(copy, key, OWN_WORDS.has(key) && typeof each === 'string' ? each : mask(each))
    return copy
  }
  return pattern ? (mask(data) as Data) : data
}

learnSecrets(process.env, process.argv)
