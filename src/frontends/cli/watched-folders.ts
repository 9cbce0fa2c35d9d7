// The folders that watch mode looks at. A project's data and environments are too large to watch whole.

import { type FSWatcher, lstatSync, readdirSync, watch } from 'node:fs'
import { basename, dirname, join, sep } from 'node:path'

const HOLDS_NO_TESTS = /^(\..*|__pycache__|node_modules|site-packages|venv|build|dist)$/

/** Watches the folders that it is given, those between them and the project's root, and any that appear in these. */
export class WatchedFolders {
  readonly #onChange: (path: string, isInGivenFolder: boolean) => void
  readonly #given = new Set<string>()
  readonly #watchers = new Map<string, FSWatcher>()

  constructor(onChange: (path: string, isInGivenFolder: boolean) => void) {
    this.#onChange = onChange
  }

  add(folder: string): void {
    this.#given.add(folder)
    this.#watch(folder)
    for (let above = folder; above.startsWith(process.cwd() + sep); above = dirname(above))
      this.#watch(above)
  }

  close(): void {
    for (const watcher of this.#watchers.values()) watcher.close()
  }

  #watch(folder: string): void {
    if (this.#watchers.has(folder)) return
    try {
      const watcher = watch(folder, (event, name) => {
        const path = join(folder, name ?? '')
        this.#onChange(path, this.#given.has(folder))
        if (event === 'rename') this.#enter(path)
      })
      this.#watchers.set(folder, watcher)
    } catch (error) {
      if ((error as NodeJS.ErrnoException).code !== 'ENOENT') throw error
    }
  }

  /** A new folder may have got its files before it could be watched. */
  #enter(path: string): void {
    if (HOLDS_NO_TESTS.test(basename(path))) return
    this.#watchers.get(path)?.close()
    this.#watchers.delete(path)
    try {
      if (!lstatSync(path).isDirectory()) return
      this.#watch(path)
      for (const name of readdirSync(path)) {
        this.#onChange(join(path, name), this.#given.has(path))
        this.#enter(join(path, name))
      }
    } catch {
      // The path is gone again, as a test's own folders soon are.
    }
  }
}
