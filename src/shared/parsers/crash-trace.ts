export interface NativeFrame {
  /** Hexadecimal, from the start of `file`. */
  offset: string
  /** The nearest exported symbol, mangled. May be empty, as may `file`. */
  symbol: string
  file: string
}

export interface CrashTrace {
  signal: number
  /** Set when the processor raised the signal, and not a process. */
  address?: string
  frames: NativeFrame[]
}

export function parseNativeFrames(text: string): NativeFrame[] {
  return Array.from(
    text.matchAll(/^([0-9a-f]+)\t(.*?)\t(.*)$/gm),
    ([, offset = '', symbol = '', file = '']) => ({ offset, symbol, file }),
  )
}

/** The last trace that native/process/crash_handler.cc wrote. Earlier ones were survived. */
export function parseCrashTrace(text: string): CrashTrace | undefined {
  const header = Array.from(text.matchAll(/^fault (\w+) (\w+) (\w+)$/gm)).at(-1)
  if (!header) return undefined
  const [, signal = '', code = '', address = ''] = header
  const frames = parseNativeFrames(text.slice(header.index))
  const isFromProcessor = (Number.parseInt(code, 16) | 0) > 0
  return {
    signal: Number.parseInt(signal, 16),
    ...(isFromProcessor && { address: `0x${address}` }),
    frames,
  }
}

export interface SourcePlace {
  name?: string
  line?: string
}

/** The output of `addr2line --functions`: two lines for each address. */
export function parseAddr2line(text: string): SourcePlace[] {
  return Array.from(text.matchAll(/^(.*)\n(.*)$\n?/gm), ([, name = '', place = '']) => ({
    name: name === '??' ? undefined : name,
    line: /^(?!\?\?)(.+:[1-9]\d*)/.exec(place)?.[1],
  }))
}
