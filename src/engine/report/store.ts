import { randomBytes } from 'node:crypto'
import {
  existsSync,
  lstatSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  renameSync,
  rmSync,
  statSync,
  writeFileSync,
} from 'node:fs'
import { join } from 'node:path'
import { knowsSecrets, maskText } from '../../shared/known-secrets.ts'
import { renderPage } from './html/page.ts'
import { renderCasesAsJunit } from './junit.ts'
import type { Report } from './types.ts'

const RUNS_KEPT = 10
/** A run that has shown no sign of life for this long was killed. */
const ABANDONED_AFTER_MS = 24 * 60 * 60 * 1000
/** Only the log of a long run of NCCL calls is larger, and most of that is a hole. */
const LARGEST_MASKED_FILE = 64 << 20
const RUN_NAME = /^\d{8}T\d{9}Z-[0-9a-f]{6}$/

/** A reader sees the old file or the new one, and never a part of either. */
export function writeAtomically(path: string, text: string): void {
  const partial = `${path}.${randomBytes(4).toString('hex')}.tmp`
  try {
    writeFileSync(partial, text)
    renameSync(partial, path)
  } finally {
    rmSync(partial, { force: true })
  }
}

/** Writes `report.json` into each folder, and its views unless the run is still going. */
export function writeReport(report: Report, folders: string[], { hasPage = true } = {}): void {
  const files = {
    'report.json': JSON.stringify(report),
    'cases.junit.xml': hasPage ? renderCasesAsJunit(report) : undefined,
    'report.html': hasPage ? renderPage(report) : undefined,
  }
  for (const folder of folders) {
    mkdirSync(folder, { recursive: true })
    for (const [name, text] of Object.entries(files)) {
      // An earlier run's view must not pass for this one's.
      if (text === undefined) rmSync(join(folder, name), { force: true })
      else writeAtomically(join(folder, name), text)
    }
  }
}

/** One run's folder under `outputDir/runs/`. */
export class RunFolder {
  readonly id =
    `${new Date().toISOString().replace(/[-:.]/g, '')}-${randomBytes(3).toString('hex')}`
  readonly outputDir: string
  readonly path: string
  #worlds = 0

  constructor(outputDir: string) {
    this.outputDir = outputDir
    this.path = join(outputDir, 'runs', this.id)
  }

  create(): void {
    const isNew = !existsSync(this.outputDir)
    mkdirSync(this.path, { recursive: true })
    if (isNew) writeFileSync(join(this.outputDir, '.gitignore'), '*\n')
    this.#removeOldRuns()
  }

  makeLogFolder(file: string): string {
    const folder = join(
      this.path,
      `${++this.#worlds}-${file.replace(/[^\w.-]+/g, '_').slice(-100)}`,
    )
    mkdirSync(folder, { recursive: true })
    return folder
  }

  /** For the files that NCCL, pytest and the programs have written there themselves. */
  maskSecrets(): void {
    for (const name of knowsSecrets()
      ? readdirSync(this.path, { recursive: true, encoding: 'utf8' })
      : []) {
      const path = join(this.path, name)
      const stat = lstatSync(path, { throwIfNoEntry: false })
      if (!stat?.isFile() || stat.size > LARGEST_MASKED_FILE) continue
      const text = readFileSync(path, 'utf8')
      const masked = maskText(text)
      if (masked !== text) writeFileSync(path, masked)
    }
  }

  /** Only folders of our own naming, and none whose run may still be going. */
  #removeOldRuns(): void {
    const runs = join(this.outputDir, 'runs')
    for (const name of readdirSync(runs)
      .filter((each) => RUN_NAME.test(each))
      .sort()
      .slice(0, -RUNS_KEPT)) {
      const folder = join(runs, name)
      const touchedAt = statSync(folder, { throwIfNoEntry: false })?.mtimeMs ?? 0
      if (existsSync(join(folder, 'report.html')) || Date.now() - touchedAt > ABANDONED_AFTER_MS)
        rmSync(folder, { recursive: true, force: true })
    }
  }
}
