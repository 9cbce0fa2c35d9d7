// What looks like a secret, by its name or by its form.

export const MASK = '***'
const SECRET_NAME =
  /(^|_)(KEY|PASS|PSK|AUTH|PAT|COOKIE|DSN)(_|$)|TOKEN|SECRET|PASSW|PASSPHRASE|CREDENTIAL|APIKEY/i
const SECRET_VALUE =
  /\b(gh[pousr]_|github_pat_|glpat-|hf_|sk-|xox[a-z]-|nvapi-|AKIA|ASIA|eyJ)[\w.-]{12,}|PRIVATE KEY|\bBearer\s+\S/

function mask(name: string, value: string): string {
  // NCCL has switches such as NCCL_PAT_ENABLE, and a small number is no secret.
  const isSwitch = name.startsWith('NCCL_') && /^\d{0,4}$/.test(value)
  if ((SECRET_NAME.test(name) && !isSwitch) || SECRET_VALUE.test(value)) return MASK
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
const LIKELY_NAME = /(token|(^|[-_.])(key|pass|psk|auth|pat|cookie|dsn))([-_]?\d+)?$/i
/** Stricter than for a variable, since `hf_model_config.json` is a usual argument. */
const TOKEN =
  /\b(?:gh[pousr]_|github_pat_|glpat-|hf_|sk-|xox[a-z]-|nvapi-|AKIA|ASIA|eyJ)[\w.-]{0,40}?[a-zA-Z\d]{16}[\w.-]*/g
const IN_ADDRESS =
  /:\/\/(?:[^/\s:@]*:([^/\s]+)|([^/\s:@]{20,}))@|[?&;](?:token|secret|password|key|sig|signature)=([^\s&;,]+)|\bBearer\s+([\w.~+/=-]+)/gi
/** `--name=value`, `name=value` or `--name value`, also inside the script of `sh -c`. */
const NAMED = /(?<=^|[\s;&|(])(?:(--?[\w.-]+)\s+(?!-)|([+\w.-]+)=)(?=("[^"]*"|'[^']*'|[^\s;&|)]+))/g

function isSecretArgument(name: string, value: string): boolean {
  if (/^(true|false|none)$|^\$/i.test(value) || name.startsWith('--no-')) return false
  if (SURE_NAME.test(name)) return true
  const isRandom = /\d/.test(value) || value !== value.toLowerCase() || /token$/i.test(name)
  return LIKELY_NAME.test(name) && isRandom && /^(?!\d+$)[\w+/=.:~-]{8,}$/.test(value)
}

function findByForm(text: string): string[] {
  const inAddresses = Array.from(text.matchAll(IN_ADDRESS), ([, ...parts]) => parts.find(Boolean))
  return [...(text.match(TOKEN) ?? []), ...inAddresses.flatMap((each) => each ?? [])]
}

export function findSecretsInVariable(name: string, value: string): string[] {
  const isWhole = SURE_NAME.test(name) || LIKELY_NAME.test(name) || value.includes('PRIVATE KEY')
  return [...(isWhole ? [value.trim()] : []), ...findByForm(value)]
}

/** For each word of a command, the parts of it that are secrets. */
export function findSecretsInArguments(words: readonly string[]): string[][] {
  return words.map((word, index) => {
    const flag = words[index - 1] ?? ''
    const [, name, value] = /^([+\w.-]+)=(.+)$/s.exec(word) ?? []
    if (/^--?[\w.-]+$/.test(flag) && !word.startsWith('-') && isSecretArgument(flag, word))
      return [word]
    if (name?.startsWith('-') && value && isSecretArgument(name, value)) return [value]
    const named = Array.from(word.matchAll(NAMED)).flatMap(([, option, variable, given = '']) => {
      const bare = given.replace(/^(["'])(.*)\1$/s, '$2')
      return isSecretArgument(option ?? variable ?? '', bare) ? bare : []
    })
    return [...named, ...findByForm(word)].filter(Boolean)
  })
}
