import { basename } from 'node:path'
import { codeRoot } from '../../shared/package.ts'

export interface CallSite {
  /** `ring.test.ts:18` */
  site: string
  /** Stack lines, from the user's frame outward. */
  frames: string
}

const DEPTH = 20
const FRAMEWORK = /node_modules\/(@vitest|vitest|chai)\/|\(node:|at node:|\(<anonymous>\)/

const known = new Map<string, CallSite>()

/** Vitest's, which applies source maps. */
function installedPrepare(): typeof Error.prepareStackTrace {
  return Reflect.get(Error, 'prepareStackTrace')
}

function withStackSettings<T>(
  prepare: typeof Error.prepareStackTrace,
  read: (stack: unknown) => T,
): T {
  const [prepareStackTrace, stackTraceLimit] = [installedPrepare(), Error.stackTraceLimit]
  const holder: { stack?: unknown } = {}
  Error.prepareStackTrace = prepare
  Error.stackTraceLimit = DEPTH
  try {
    Error.captureStackTrace(holder)
    return read(holder.stack)
  } finally {
    Error.prepareStackTrace = prepareStackTrace
    Error.stackTraceLimit = stackTraceLimit
  }
}

function describeSite(stack: unknown): CallSite {
  const lines = String(stack)
    .split('\n')
    .slice(1)
    .filter((line) => !FRAMEWORK.test(line) && !decodeSafely(line).includes(`${codeRoot}/`))
  const [, file = 'unknown', line = '0'] = /([^(]*):(\d+):\d+\)?$/.exec(lines[0] ?? '') ?? []
  return { site: `${basename(file)}:${line}`, frames: lines.join('\n') }
}

function decodeSafely(line: string): string {
  try {
    return line.includes('file://') ? decodeURIComponent(line) : line
  } catch {
    return line
  }
}

/** Where the user's code made the current call. Source maps are slow, so each place is mapped once. */
export function captureCallSite(): CallSite {
  const key = withStackSettings(
    (_, frames) => frames.map((frame) => `${frame.getFileName()}:${frame.getPosition()}`).join(),
    String,
  )
  const site = known.get(key) ?? withStackSettings(installedPrepare(), describeSite)
  known.set(key, site)
  return site
}

/** Points an error that arose in the queue at the line that made the call. */
export function pointAt(error: unknown, { frames }: CallSite): unknown {
  if (error instanceof Error) error.stack = `${error.name}: ${error.message}\n${frames}`
  return error
}
