const MASK = '***'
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
