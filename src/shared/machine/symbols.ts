import { execFile } from 'node:child_process'
import { basename } from 'node:path'
import { promisify } from 'node:util'
import { type NativeFrame, parseAddr2line, type SourcePlace } from '../parsers/crash-trace.ts'
import { groupBy } from '../ranks.ts'
import { alignColumns } from '../text.ts'

const TOOL_TIMEOUT_MS = 5000
const FRAMES_SHOWN = 16
const LONGEST_NAME = 100

async function runTool(tool: string, words: string[]): Promise<string> {
  try {
    return (
      await promisify(execFile)(tool, words, { timeout: TOOL_TIMEOUT_MS, killSignal: 'SIGKILL' })
    ).stdout
  } catch {
    // Without binutils a frame still has its library, offset and exported symbol.
    return ''
  }
}

/** Node and the C library have little to add to their exported names, and take long to read. */
function isWorthReading(file: string): boolean {
  return (
    file.includes('/') &&
    file !== process.execPath &&
    !/^lib(c|node|stdc\+\+|cuda)\.so/.test(basename(file))
  )
}

async function findPlaces(frames: NativeFrame[]): Promise<Map<NativeFrame, SourcePlace>> {
  const places = new Map<NativeFrame, SourcePlace>()
  const files = groupBy(
    frames.filter(({ file }) => isWorthReading(file)),
    ({ file }) => file,
  )
  await Promise.all(
    files.map(async (group) => {
      const offsets = group.map(({ offset }) => `0x${offset}`)
      const found = parseAddr2line(
        await runTool('addr2line', [
          '--functions',
          '--demangle',
          `--exe=${group[0].file}`,
          ...offsets,
        ]),
      )
      for (const [index, frame] of group.entries()) places.set(frame, found[index] ?? {})
    }),
  )
  return places
}

/** A line for each frame: its library, function and source line, as far as they can be found. */
export async function symbolize(allFrames: NativeFrame[]): Promise<string[]> {
  // What follows the first frame without a library is JavaScript and the event loop.
  const firstScript = allFrames.findIndex(({ file }, index) => index > 0 && file === '')
  // The driver's own frames have no names, and are so many that they would crowd out the user's.
  const isInDriver = (index: number): boolean => /\/libcuda\.so/.test(allFrames[index]?.file ?? '')
  const frames = allFrames
    .slice(0, firstScript < 0 ? undefined : firstScript)
    .filter((_, index) => ![index - 1, index, index + 1].every(isInDriver))
    .slice(0, FRAMES_SHOWN)
  const [places, demangled] = await Promise.all([
    findPlaces(frames),
    runTool('c++filt', ['--no-params', '--', '?', ...frames.map(({ symbol }) => symbol || '?')]),
  ])
  const names = demangled.split('\n').slice(1)
  const rows = frames.map((frame, index) => {
    const { name = frame.symbol && (names[index] || frame.symbol), line } = places.get(frame) ?? {}
    return [
      `#${allFrames.indexOf(frame)}`,
      `${basename(frame.file) || '?'}+0x${frame.offset}`,
      `${name.slice(0, LONGEST_NAME)}${line ? ` (${line})` : ''}`,
    ]
  })
  return alignColumns(rows)
}
