import type { PythonFrame } from '../protocol/programs.ts'

export const TRACEBACK_START = 'Traceback (most recent call last):'
const TRACEBACK_LINES_KEPT = 30
const LONGEST_LINE = 400

/** The main thread's frames in a dump by `faulthandler`, which lists that thread last. */
export function parseStackDump(dump: string): PythonFrame[] {
  const main = dump.split(/^(?:Current thread|Thread) 0x.*$/m).at(-1) ?? ''
  return Array.from(
    main.matchAll(/^ {2}File "(.*)", line (\d+) in (.*)$/gm),
    ([, file = '', line, name = '']) => ({
      file,
      line: Number(line),
      name,
    }),
  )
}

/** The last traceback in a program's standard error, down to its exception. */
export function findTraceback(stderr: string): string[] {
  const start = stderr.lastIndexOf(TRACEBACK_START)
  if (start < 0) return []
  // PyTorch puts its rank before each line.
  const lines = stderr
    .slice(start)
    .split('\n')
    .map((line) => line.replace(/^\[rank\d+\]: ?/, '').slice(0, LONGEST_LINE))
  const exception = lines.findIndex((line, index) => index > 0 && /^\S/.test(line))
  const whole = lines.slice(0, exception < 0 ? undefined : exception + 1)
  return whole.length > TRACEBACK_LINES_KEPT
    ? [TRACEBACK_START, '  …', ...whole.slice(2 - TRACEBACK_LINES_KEPT)]
    : whole
}

/** Python's own files, and installed packages. */
export function isLibraryFrame({ file }: PythonFrame): boolean {
  return /\/(site|dist)-packages\/|\/lib\/python3[\d.t]*\/|^<frozen /.test(file)
}
