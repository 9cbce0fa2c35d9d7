// What looks like a secret, by its name or by its form.

export const MASK = '***'
const SECRET_NAME =
  /(^|_)(KEYS?|PASS|PSK|AUTH|PAT|COOKIE|DSN)(_|$)|_PWD(_|$)|TOKEN(?!I[SZ])|SECRET|PASSW|PASSPHRASE|CREDENTIAL|APIKEY/i
const PASSWORD_NAME = /PASS|PWD|PSK|SECRET|(TOKEN|KEY)$/i
const SECRET_VALUE =
  /\b(gh[pousr]_|github_pat_|glpat-|hf_|sk-|xox[a-z]-|nvapi-|AKIA|ASIA|eyJ)[\w.-]{12,}|PRIVATE KEY|\bBearer\s+\S/

function mask(name: string, value: string): string {
  // A rerun needs such settings as MAX_TOKENS and NCCL_PAT_ENABLE.
  const isSetting = /^(\d{0,7}|true|false)$/i.test(value) && !PASSWORD_NAME.test(name)
  if ((SECRET_NAME.test(name) && !isSetting) || SECRET_VALUE.test(value)) return MASK
  return value
    .replace(/(:\/\/)[^/\s]+@/g, `$1${MASK}@`)
    .replace(/((?:token|secret|password|key|sig|signature)=)[^\s&;,]+/gi, `$1${MASK}`)
}

/** For a report that will be passed around. It goes by the look of names and values. */
export function maskSecrets(variables: Record<string, string>): Record<string, string> {
  return Object.fromEntries(
    Object.entries(variables).map(([name, value]) => [name, mask(name, value)]),
  )
}

/** Such a value is no longer the real one, and cannot be used again. */
export function isMasked(value: string): boolean {
  return value.includes(MASK)
}

/** A name that is only ever a secret's, and one that may also be that of `--eos-token` or `--sort-key`. */
const SURE_NAME =
  /(pass(word|wd|phrase)|secret|credentials?|(api|access|secret|private|auth|licen[sc]e)[-_.]?key|(api|access|auth|hf|hub)[-_.]?token)([-_]?\d+)?$/i
const LIKELY_NAME = /(token|(^|[-_.])(key|pass|psk|auth|pat|cookie|dsn)|[-_.]pwd)([-_]?\d+)?$/i
/** A name such as HF_TOKEN_READ. Only a value that looks random counts, and not under a name such as TOKEN_FILE. */
const POSSIBLE_NAME =
  /(^|[-_.])(token|secret|passw(or)?d|(api|access|private)[-_.]?key)s?([-_.](?!(.*[-_.])?(file|path|dir|name|type|id|url)$)|$)/i
/** Stricter than for a variable, since `hf_model_config.json` is a usual argument. */
const TOKEN =
  /\b(?:gh[pousr]_|github_pat_|glpat-|hf_|sk-|xox[a-z]-|nvapi-|AKIA|ASIA|eyJ)[\w.-]{0,40}?[a-zA-Z\d]{16}[\w.-]*/g
const IN_ADDRESS =
  /:\/\/(?:[^/\s:@]*:([^/\s]+)|([^/\s:@]{20,}))@|[?&;](?:token|secret|password|key|sig|signature)=([^\s&;,]+)|\b(?:Bearer|Authorization:\s*(?:Basic|Token))\s+([\w.~+/=-]+)/gi
/** `--name=value`, `name=value` or `--name value`, also in the script of `sh -c`, a list or a URL. */
const NAMED = /(?<=^|[\s;&|(,=?])(?:(--?[\w.-]+)\s+(?!-)|([+\w.-]+)=)/g
/** A name and a colon, as in JSON or an HTTP header. */
const WITH_COLON = /(?<![\w.-])(?:([\w.-]+)["']:\s*|([\w.-]+): +)/g
const VALUE = /^(?:"([^"]*)"|'([^']*)'|((?:(?!,[\w.-]+=)[^\s;&|)])+))/

function looksRandom(name: string, value: string): boolean {
  const isMixed = /\d/.test(value) || value !== value.toLowerCase() || /token$/i.test(name)
  return isMixed && /^(?!\d+$)[\w+/=.:~-]{8,}$/.test(value)
}

function isSecretArgument(name: string, value: string): boolean {
  if (/^(true|false|none)$|^\$/i.test(value) || name.startsWith('--no-')) return false
  if (SURE_NAME.test(name)) return true
  return (LIKELY_NAME.test(name) || POSSIBLE_NAME.test(name)) && looksRandom(name, value)
}

function findByName(text: string): string[] {
  return [...text.matchAll(NAMED), ...text.matchAll(WITH_COLON)].flatMap((found) => {
    const name = found[1] ?? found[2] ?? ''
    if (![SURE_NAME, LIKELY_NAME, POSSIBLE_NAME].some((each) => each.test(name))) return []
    const [, ...parts] = VALUE.exec(text.slice(found.index + found[0].length)) ?? []
    const value = parts.find(Boolean)
    return value && isSecretArgument(name, value) ? value : []
  })
}

function findByForm(text: string): string[] {
  const inAddresses = Array.from(text.matchAll(IN_ADDRESS), ([, ...parts]) => parts.find(Boolean))
  return [...(text.match(TOKEN) ?? []), ...inAddresses.flatMap((each) => each ?? [])]
}

export function findSecretsInVariable(name: string, value: string): string[] {
  const isWhole = SURE_NAME.test(name) || LIKELY_NAME.test(name) || value.includes('PRIVATE KEY')
  const listed = POSSIBLE_NAME.test(name) ? value.trim().split(/\s*,\s*/) : []
  return [
    ...(isWhole ? [value.trim()] : []),
    ...listed.filter((each) => looksRandom(name, each)),
    ...findByName(value),
    ...findByForm(value),
  ]
}

/** For each word of a command, the parts of it that are secrets. */
export function findSecretsInArguments(words: readonly string[]): string[][] {
  return words.map((word, index) => {
    // A node id comes from the suite, and a rerun must name its case as the first run did.
    if (/^[^\s=]+\.py::/.test(word)) return []
    const flag = words[index - 1] ?? ''
    const [, name, value] = /^([+\w.-]+)=(.+)$/s.exec(word) ?? []
    if (/^--?[\w.-]+$/.test(flag) && !word.startsWith('-') && isSecretArgument(flag, word))
      return [word]
    if (name?.startsWith('-') && value && isSecretArgument(name, value)) return [value]
    return [...findByName(word), ...findByForm(word)]
  })
}
