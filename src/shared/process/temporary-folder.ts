import { mkdtempSync, rmSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { messageOf } from '../text.ts'

const existing = new Set<string>()

function remove(path: string): void {
  existing.delete(path)
  try {
    rmSync(path, { recursive: true, force: true, maxRetries: 2 })
  } catch {
    // A test may have made it undeletable. That is no reason to fail its file.
  }
}

// Vitest answers SIGINT and SIGTERM by exiting at once.
process.on('exit', () => existing.forEach(remove))

/** A folder that only this user can read, made when first asked for, and gone when this process is. */
export class TemporaryFolder {
  readonly #prefix: string
  #path: string | undefined

  constructor(prefix: string) {
    this.#prefix = prefix
  }

  under(parent: string): string {
    try {
      this.#path ??= mkdtempSync(join(parent, this.#prefix))
    } catch (error) {
      const cure = parent === tmpdir() ? ' Set TMPDIR to a folder that exists and has room.' : ''
      throw new Error(`No temporary folder can be made: ${messageOf(error)}.${cure}`, {
        cause: error,
      })
    }
    existing.add(this.#path)
    return this.#path
  }

  remove(): void {
    if (this.#path) remove(this.#path)
  }
}
