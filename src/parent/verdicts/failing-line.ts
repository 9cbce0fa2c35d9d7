/** Frames of Node, Vitest and this package, wherever it is installed. */
const FRAMEWORK =
  /node_modules\/(@vitest|vitest|chai|tinyspy)\/|\/dist\/(src\/(rank|shared)|fixtures)\/|\(node:|at (async )?node:/

/**
 * `file:line` of the innermost frame of the user's code, or of a library that it called. The outer
 * frames cannot identify an error: they vary with how the event loop happened to run.
 */
export function failingLine({
  stack = '',
  message,
}: {
  stack?: string
  message: string
}): string | undefined {
  const heading = stack.indexOf(`: ${message}`)
  const frames = stack
    .slice(heading < 0 ? 0 : heading + 2 + message.length)
    .split('\n')
    .slice(1)
  return frames
    .filter((frame) => !FRAMEWORK.test(frame))
    .map((frame) => /^\s+at (?:.*? \(|async )?(?:file:\/\/)?(.+:\d+):\d+\)?$/.exec(frame)?.[1])
    .find(Boolean)
}
