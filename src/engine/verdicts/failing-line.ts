/** Frames of Node, Vitest and this package, wherever it is installed. */
const FRAMEWORK =
  /node_modules\/(@vitest|vitest|chai|tinyspy)\/|\/dist\/(src\/(rank|shared)|fixtures)\/|\(node:|at (async )?node:/

interface Thrown {
  stack?: string
  message: string
}

export interface StackFrame {
  name: string | undefined
  /** `file:line` */
  place: string
}

/** The frames of the user's code and of the libraries that it called, innermost first. */
export function userFrames({ stack = '', message }: Thrown): StackFrame[] {
  const heading = stack.indexOf(`: ${message}`)
  const lines = stack
    .slice(heading < 0 ? 0 : heading + 2 + message.length)
    .split('\n')
    .slice(1)
  return lines
    .filter((line) => !FRAMEWORK.test(line))
    .flatMap((line) => {
      const [, name, place] =
        /^\s+at (?:(.*?) \(|async )?(?:file:\/\/)?(.+:\d+):\d+\)?$/.exec(line) ?? []
      return place ? { name, place } : []
    })
}

/** The outer frames cannot identify an error: they vary with how the event loop happened to run. */
export function failingLine(error: Thrown): string | undefined {
  return userFrames(error)[0]?.place
}
