// What a Python stack says of its thread.

import { isRunnerFrame, isUserFrame } from '../../shared/parsers/python.ts'
import type { PythonFrame } from '../../shared/protocol/python.ts'

/** In these files the standard library blocks. */
const BLOCKING =
  /\/(threading|queue|selectors|socket|socketserver)\.py$|\/(multiprocessing|concurrent\/futures)\/\w+\.py$/
/** These modules' threads only ever answer another's request. */
const PASSIVE = /\/(multiprocessing|concurrent|tqdm|pytest_rerunfailures)[/.]/

function isIn(frame: PythonFrame | undefined, file: string, name: string): boolean {
  return frame?.name === name && frame.file.endsWith(file)
}

/** Without the frames that started the thread or the process. A forked child also has its parent's. */
export function ownFrames(stack: PythonFrame[]): PythonFrame[] {
  const isStart = (frame: PythonFrame): boolean =>
    /^(run|_bootstrap(_inner)?)$/.test(frame.name) &&
    /\/(threading|multiprocessing\/process)\.py$/.test(frame.file)
  const start = stack.findIndex(isStart)
  return start > 0 ? stack.slice(0, start) : stack
}

/** Whether the thread waits in the standard library, and no code of the user's has led there. */
export function isIdle(stack: PythonFrame[]): boolean {
  return BLOCKING.test(stack[0]?.file ?? '') && !ownFrames(stack).some(isUserFrame)
}

/** Whether the thread will do nothing unless another thread or process asks it to. A timer's thread is idle, and not so. */
export function isPassive(stack: PythonFrame[]): boolean {
  const frames = ownFrames(stack)
  return (
    frames.every(isRunnerFrame) || (isIdle(stack) && frames.some(({ file }) => PASSIVE.test(file)))
  )
}

/** Whether the process is a pool's worker, and waits for a task. */
export function isIdleWorker(stack: PythonFrame[]): boolean {
  const [inner, outer] = ownFrames(stack).slice(-2)
  const isWorker =
    isIn(outer, '/multiprocessing/pool.py', 'worker') ||
    isIn(outer, '/futures/process.py', '_process_worker')
  return isWorker && isIn(inner, '/multiprocessing/queues.py', 'get')
}
