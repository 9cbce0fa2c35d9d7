import { nearest } from '../text.ts'
import { LOG_LEVELS } from './nccl-log.ts'

/** Read by builds, container images and frameworks, and not by NCCL. */
const FOREIGN =
  /^NCCL_(HOME|ROOT|ROOT_DIR|DIR|PATH|VERSION|INCLUDE_DIRS?|LIB_DIR|LIBRARY|BLOCKING_WAIT|ASYNC_ERROR_HANDLING|DESYNC_DEBUG|AVOID_RECORD_STREAMS|TESTS_\w+)$/

/** Mistakes whose cure is not the nearest spelling. */
const MISNOMERS: Record<string, string> = { NCCL_SYMMETRIC_ENABLE: 'NCCL_WIN_ENABLE' }

/** NCCL reads these as text. It reads nearly all others with strtoll. */
const TEXTUAL =
  /^NCCL_(DEBUG.*|ALGO|PROTO|NET|HOSTID|COMM_ID|IB_HCA|IB_ADDR_\w+|NO_CACHE|SYM_KERNEL|THREAD_THRESHOLDS|SOCKET_MAGIC|SET_THREAD_NAME|WARN_ENABLE_DEBUG_INFO|PARAM_DUMP_ALL|\w+_(FILE|PLUGIN|IFNAME|FAMILY|ADDR|MODE|POLICY|LEVEL|LIB|CPUSET|MERGE))$/

/** The variable names in a library's read-only data. A name may follow other text with no NUL between. */
export function scanVariableNames(rodata: Buffer): string[] {
  // oxlint-disable-next-line no-control-regex
  return [...new Set(rodata.toString('latin1').match(/NCCL_[A-Z0-9_]+(?=\u0000)/g))]
}

/** The settings in an nccl.conf. */
export function parseConfFile(text: string): Record<string, string> {
  return Object.fromEntries(
    Array.from(text.matchAll(/^(\w+)=(.*)$/gm), ([, name = '', value = '']) => [name, value]),
  )
}

function describeMisreading(name: string, value: string): string | undefined {
  if (name === 'NCCL_DEBUG') {
    const isKnown = ['', 'NONE', ...LOG_LEVELS].includes(value.toUpperCase())
    return isKnown ? undefined : 'is not a log level, so NCCL logs nothing. Use WARN or INFO'
  }
  if (TEXTUAL.test(name) || /^\s*([+-]?(0x[\da-f]+|[1-9]\d*|0+[0-7]?))?\s*$/i.test(value))
    return undefined
  if (/^\s*[+-]?\d/.test(value)) {
    const isOctal = /^\s*[+-]?0\d/.test(value)
    return `is read as ${Number.parseInt(value, isOctal ? 8 : 10)}${isOctal ? ', in octal' : ''}. Write a plain whole number`
  }
  // A release may have textual variables that the list above lacks, so other words pass.
  const word = value
    .trim()
    .replace(/^["']|["']$/g, '')
    .toLowerCase()
  if (/^(true|yes|on|y|enabled?)$/.test(word))
    return 'is not a number, so NCCL reads it as 0. Write 1'
  return /^(false|no|off|n|disabled?|\d+)$/.test(word)
    ? 'is not a plain number, so NCCL reads it as 0'
    : undefined
}

/** A warning for each NCCL_ variable that the library does not know, or would misread. */
export function judgeVariables(
  variables: Record<string, string>,
  known: readonly string[],
  version: string,
): string[] {
  const suffixes = known.map((name) => name.slice('NCCL_'.length))
  return Object.entries(variables).flatMap(([name, value]) => {
    if (!/^NCCL_/i.test(name) || FOREIGN.test(name)) return []
    if (known.includes(name)) {
      const misreading = describeMisreading(name, value)
      return misreading ? `${name}=${value} ${misreading}.` : []
    }
    const suffix = nearest(name.slice('NCCL_'.length), suffixes)
    const guess = known.find((each) => each === MISNOMERS[name]) ?? (suffix && `NCCL_${suffix}`)
    return `${name} is not known to NCCL ${version}, and has no effect unless a plugin or framework reads it.${guess ? ` Did you mean ${guess}?` : ''}`
  })
}
