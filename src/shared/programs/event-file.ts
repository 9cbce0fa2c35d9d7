import { closeSync } from 'node:fs'
import type { Addon } from '../addon/types.ts'
import { GrowingFile } from '../process/growing-file.ts'
import { checkLine, type EventLine } from '../protocol/process-events.ts'

const RECORD_SEPARATOR = '\x1e'

/**
 * The file to which all of a program's processes append their events, as a JSON text sequence
 * (RFC 7464). It is in memory, so that a program which fills the disk is still watched.
 */
export class EventFile extends GrowingFile {
  /** It means this file to any process of this user on this machine. */
  readonly path: string
  readonly #descriptor: number

  constructor(addon: Pick<Addon, 'openMemoryFile'>) {
    const descriptor = addon.openMemoryFile('vitest-nccl-events')
    const path = `/proc/${process.pid}/fd/${descriptor}`
    super(path, Infinity)
    this.path = path
    this.#descriptor = descriptor
  }

  /** Call it once no process can write any more, since the path may then come to mean another file. */
  discard(): void {
    this.close()
    closeSync(this.#descriptor)
  }
}

/** Throws if the line is not an event. What a killed process left before the last separator is dropped. */
export function parseEvent(line: string): EventLine {
  return checkLine(JSON.parse(line.slice(line.lastIndexOf(RECORD_SEPARATOR) + 1)))
}
