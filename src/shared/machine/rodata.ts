import { closeSync, openSync, readSync } from 'node:fs'
import { readSection } from '../parsers/elf.ts'

/** A library's read-only data, without loading it. Nothing, if it cannot be read. */
export function readRodata(library: string): Buffer | undefined {
  let descriptor: number | undefined
  try {
    const opened = openSync(library, 'r')
    descriptor = opened
    return readSection((offset, length) => {
      const bytes = Buffer.allocUnsafe(length)
      return bytes.subarray(0, readSync(opened, bytes, 0, length, offset))
    }, '.rodata')
  } catch {
    return undefined
  } finally {
    if (descriptor !== undefined) closeSync(descriptor)
  }
}
