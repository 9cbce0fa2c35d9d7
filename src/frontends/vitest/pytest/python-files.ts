// Python files in Vite's module graph, and the reruns that an edit to one sets off.

import { existsSync } from 'node:fs'
import { dirname, relative } from 'node:path'
import type { TestProject, Vitest } from 'vitest/node'
import { PYTEST_CONFIG } from '../../../drivers/pytest/imports.ts'
import type { ErrorData } from '../../../shared/protocol/verdicts.ts'
import { defineTags } from '../tags.ts'

/** Only another pool would run it. */
const REFUSAL = `throw new Error("A pytest file runs only in the nccl pool. Pass --pool=nccl, or set pool: 'nccl' for this project.")`

export function refuseRelated(project: TestProject, id: string): void {
  if (project.vitest.config.related)
    throw new Error(
      `\`vitest related\` and --changed cannot tell what a pytest file imports, so they would miss ${relative(project.config.root, id)}. Name the files to run, or add --exclude '**/*.py'.`,
    )
}

export function isPytestFile(path: string): boolean {
  return path.endsWith('.py')
}

/** The pytest files of one Vitest, and the modules that they import. */
export class PythonFiles {
  static readonly #byVitest = new WeakMap<Vitest, PythonFiles>()

  readonly #vitest: Vitest
  /** By test file. Nothing is forgotten, since a run that fails early imports less. */
  readonly #imports = new Map<string, Set<string>>()
  /** A file whose import failed may lack a module that does not exist yet. */
  readonly #uncollected = new Set<string>()

  private constructor(vitest: Vitest) {
    this.#vitest = vitest
    const collect = vitest.collect.bind(vitest)
    // Vitest 5 lists tests by parsing their source as JavaScript.
    vitest.collect = async (filters, options) => {
      const files = await vitest.globTestSpecifications(filters)
      const hasPython = files.some(({ moduleId }) => isPytestFile(moduleId))
      return collect(filters, hasPython ? { ...options, staticParse: false } : options)
    }
  }

  static of(vitest: Vitest): PythonFiles {
    const files = PythonFiles.#byVitest.get(vitest) ?? new PythonFiles(vitest)
    PythonFiles.#byVitest.set(vitest, files)
    return files
  }

  /** Called as the config is loaded, which watch mode can do again. */
  register({ config }: TestProject): void {
    const root = this.#vitest.config
    if (!root.watchTriggerPatterns?.includes(this.#trigger))
      root.watchTriggerPatterns = [...(root.watchTriggerPatterns ?? []), this.#trigger]
    // Vitest refuses a filter that names a tag which the config lacks, and marks are in no config.
    if (!config.include.some((pattern) => /\bpy\b/.test(pattern))) return
    const words = (root.tagsFilter ?? []).flatMap((filter) => filter.match(/[\w*]+/g) ?? [])
    const marks = words.filter((word) => !/^(and|or|not)$/i.test(word))
    for (const each of [config, root])
      defineTags(
        each,
        marks.map((mark) => mark.replaceAll('*', '')),
        'A mark of pytest',
      )
  }

  /** The text of a Python file, as Vite is to see it. */
  load(project: TestProject, id: string): string | undefined {
    const isTest = project.matchesTestGlob(id) || this.#imports.has(id)
    if (isTest) refuseRelated(project, id)
    if (isTest) return REFUSAL
    return [...this.#imports.values()].some((files) => files.has(id)) ? 'export {}' : undefined
  }

  onStart(file: string): void {
    if (!this.#imports.has(file)) this.#imports.set(file, new Set())
    this.#uncollected.add(file)
  }

  onCollected(file: string): void {
    this.#uncollected.delete(file)
  }

  addImports(file: string, modules: string[]): void {
    for (const module of modules) this.#imports.get(file)?.add(module)
    if (this.#vitest.config.watch) this.#vitest.vite.watcher.add(modules)
  }

  /** Vitest draws a code frame only in a file that Vite has transformed. */
  async prepareFrames({ vite }: TestProject, file: string, errors: ErrorData[]): Promise<void> {
    const stacks = errors.map(({ stack }) => stack).join()
    const modules = [file, ...(this.#imports.get(file) ?? [])].filter((each) =>
      stacks.includes(each),
    )
    await Promise.allSettled(
      modules.map(async (each) => vite.environments.ssr.transformRequest(each)),
    )
  }

  readonly #trigger = {
    pattern: /\.(py|ini|toml|cfg)$/,
    testsToRun: (changed: string): string[] | undefined => {
      const isConfig = PYTEST_CONFIG.test(changed)
      const affected = [...this.#imports].flatMap(([file, modules]) =>
        modules.has(changed) ||
        file === changed ||
        (isConfig
          ? file.startsWith(`${dirname(changed)}/`)
          : this.#uncollected.has(file) && isPytestFile(changed))
          ? file
          : [],
      )
      // A list keeps Vitest from looking further, so a new test file must be on it.
      const isNew = this.#vitest.projects.some((project) => project.matchesTestGlob(changed))
      return affected.length > 0
        ? [...affected, ...(isNew ? [changed] : [])].filter((file) => existsSync(file))
        : undefined
    },
  }
}
