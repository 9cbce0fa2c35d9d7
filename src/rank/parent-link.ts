import { writeSync } from 'node:fs'
import { Socket, type SocketConstructorOpts } from 'node:net'
import { setImmediate } from '../shared/process/real-timers.ts'
import { encodeFrame, FrameReader } from '../shared/protocol/frames.ts'
import { Link } from '../shared/protocol/link.ts'
import { FROM_PARENT_FD, TO_PARENT_FD } from '../shared/protocol/messages/lifecycle.ts'
import type { ParentMethods, RankMethods } from '../shared/protocol/messages/methods.ts'

const READ_BUFFER_BYTES = 1 << 16

// Tests may replace these.
const write = writeSync
const killSelf = process.kill.bind(process, process.pid, 'SIGKILL')

/** Synchronous, so that the parent has it even if the next line crashes or never returns. */
function post(message: unknown): void {
  const frame = encodeFrame(message)
  try {
    for (let written = 0; written < frame.length; ) written += write(TO_PARENT_FD, frame, written)
  } catch {
    killSelf()
  }
}

/** The private channel to the parent. It uses no streams, timers or events that a test can reach. */
export function connectToParent(handlers: RankMethods): Link<RankMethods, ParentMethods> {
  const link = new Link<RankMethods, ParentMethods>(post, handlers)
  const frames = new FrameReader()
  const inbox: unknown[] = []

  // One message a turn: what it sets off reaches the native thread before the next is read,
  // so every rank starts communicator work in the parent's order.
  const deliver = (): void => {
    const message = inbox.shift()
    if (inbox.length > 0) setImmediate(deliver)
    link.receive(message)
  }
  const onread = {
    buffer: Buffer.allocUnsafe(READ_BUFFER_BYTES),
    callback: (length: number, buffer: Buffer): boolean => {
      const wasEmpty = inbox.length === 0
      inbox.push(...frames.read(Buffer.from(buffer.subarray(0, length))))
      if (wasEmpty && inbox.length > 0) deliver()
      return true
    },
  }
  const options = { fd: FROM_PARENT_FD, readable: true, writable: false, onread }
  new Socket(options as SocketConstructorOpts).on('error', killSelf).on('end', killSelf).resume()
  return link
}
