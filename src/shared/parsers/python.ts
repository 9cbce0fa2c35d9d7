import type { PythonFrame, PythonStacks } from '../protocol/python.ts'

const TRACEBACK_START = 'Traceback (most recent call last):'
const TRACEBACK_LINES_KEPT = 30
const LONGEST_LINE = 400

function parseFrames(thread: string): PythonFrame[] {
  // faulthandler writes ASCII alone.
  const unescape = (text: string): string =>
    text.replace(/\\(x[\da-f]{2}|u[\da-f]{4}|U[\da-f]{8})/g, (_, code: string) =>
      String.fromCodePoint(Number.parseInt(code.slice(1), 16)),
    )
  return Array.from(
    thread.matchAll(/^ {2}File "(.*)", line (\d+) in (.*)$/gm),
    ([, file = '', line, name = '']) => ({
      file: unescape(file),
      line: Number(line),
      name: unescape(name),
    }),
  )
}

/** A dump by `faulthandler`, which lists the main thread last. */
export function parseStackDump(dump: string): PythonStacks {
  const threads = dump
    .split(/^(?:Current thread|Thread) 0x.*$/m)
    .slice(1)
    .map(parseFrames)
  return { main: threads.pop() ?? [], otherThreads: threads }
}

/** In the last of these dumps: the thread that got the signal, or the main one if that runs no Python. */
export function parseCrashedThread(dumps: string): PythonFrame[] {
  // Within a dump, an empty line parts the threads.
  const dump = dumps.split(/(?<=[^\n]\n)(?=(?:Current thread|Thread) 0x)/).at(-1) ?? ''
  const frames = parseFrames(/^Current thread 0x.*\n((?: .*\n)*)/m.exec(dump)?.[1] ?? '')
  return frames.length > 0 ? frames : parseStackDump(dump).main
}

/** The last traceback in a program's standard error, down to its exception. */
export function findTraceback(stderr: string): string[] {
  const start = stderr.lastIndexOf(TRACEBACK_START)
  if (start < 0) return []
  // PyTorch puts its rank before each line, once for each default group that it has made.
  const lines = stderr
    .slice(start)
    .split('\n')
    .map((line) => line.replace(/^(\[rank\d+\]: ?)+/, '').slice(0, LONGEST_LINE))
  const exception = lines.findIndex((line, index) => index > 0 && /^\S/.test(line))
  const whole = lines.slice(0, exception < 0 ? undefined : exception + 1)
  return whole.length > TRACEBACK_LINES_KEPT
    ? [TRACEBACK_START, '  …', ...whole.slice(2 - TRACEBACK_LINES_KEPT)]
    : whole
}

/** Python's own files, installed packages, and the line with which multiprocessing starts a child. */
export function isLibraryFrame({ file }: Pick<PythonFrame, 'file'>): boolean {
  return /\/(site|dist)-packages\/|\/lib\/python3[\d.t]*\/|^<(frozen |string>)/.test(file)
}

/** Frames of pytest, pluggy, Python's import machinery and this package, which explain nothing. */
export function isRunnerFrame({ file }: PythonFrame): boolean {
  return /\/(_pytest|pluggy|_vitest_nccl)\/|^<frozen (importlib|runpy)|\/importlib\/__init__\.py$|\/unittest\/case\.py$/.test(
    file,
  )
}

export function isUserFrame(frame: PythonFrame): boolean {
  return !isLibraryFrame(frame) && !isRunnerFrame(frame)
}

/** For an installed file, its path inside the package. */
export function shortenInstalled(path: string): string {
  return path.replace(/.*\/((site|dist)-packages|lib\/python3[\d.t]*)\//, '')
}

/** `tests/test_ring.py:18`, or for an installed file its path inside the package. */
export function placeOf({ file, line }: PythonFrame): string {
  return `${shortenInstalled(file).replace(`${process.cwd()}/`, '')}:${line}`
}
