// Which files each session of a run collects.

import { relative } from 'node:path'
import { type Collector, refuseFile } from '../../drivers/pytest/collections.ts'
import { readWorldComments } from '../../drivers/pytest/plan.ts'
import { readOverrides } from '../../shared/options/overrides.ts'
import type { Per, WorldSize } from '../../shared/options/types.ts'
import { groupBy, type NonEmpty } from '../../shared/ranks.ts'

export interface SessionPlan {
  per: Per
  size: WorldSize
  /** The first session has none, and takes the files that suit it as pytest comes to them. */
  files: Set<string> | undefined
}

export interface Choices extends Pick<SessionPlan, 'per' | 'size'> {
  /** Each file has a session of its own. */
  isolates: boolean
  /** In watch mode, the files that a change calls for. */
  only: Set<string> | undefined
}

/** Files that need another world, or under `--nccl-isolate` all but the first, get a session of their own. */
export class SessionPlans {
  /** It grows as the first session collects. */
  readonly all: NonEmpty<SessionPlan>
  /** Files whose comments are wrong. */
  readonly refused: Collector[] = []
  readonly warnings: string[] = []

  readonly #choices: Choices
  /** For each file that pytest has come to, whether it is the first session's. */
  readonly #isFirsts = new Map<string, boolean>()

  /** `paths` are those that the user named. If all are files that ask for one world, the first session has that. */
  constructor(choices: Choices, paths: string[]) {
    this.#choices = choices
    const [own, ...others] = groupBy(
      paths.map((path) => this.#guessWorld(path)),
      (world) => JSON.stringify(world),
    )
    this.all = [{ ...(own && others.length === 0 ? own[0] : choices), files: undefined }]
  }

  /** The files that pytest has come to. */
  get files(): string[] {
    return [...this.#isFirsts.keys()]
  }

  claims({ files }: SessionPlan, file: string): boolean {
    if (files) return files.has(file)
    const isFirsts = this.#isFirsts.get(file) ?? this.#place(file)
    this.#isFirsts.set(file, isFirsts)
    return isFirsts
  }

  #worldOf(file: string): Pick<SessionPlan, 'per' | 'size'> & { warnings: string[] } {
    const { per = this.#choices.per, size = this.#choices.size, warnings } = readWorldComments(file)
    return { per, size: readOverrides(process.env).options.worldSize ?? size, warnings }
  }

  #guessWorld(path: string): Pick<SessionPlan, 'per' | 'size'> {
    try {
      const { per, size } = this.#worldOf(path)
      return { per, size }
    } catch {
      // If it is a file of the run, that is reported when pytest comes to it.
      return { per: this.#choices.per, size: this.#choices.size }
    }
  }

  #place(file: string): boolean {
    const { isolates, only } = this.#choices
    if (only && !only.has(file)) return false
    try {
      const { per, size, warnings } = this.#worldOf(file)
      const isFree = ({ files }: SessionPlan): boolean =>
        !isolates || (!files && ![...this.#isFirsts.values()].includes(true))
      const plan = this.all.find((each) => each.per === per && each.size === size && isFree(each))
      this.warnings.push(...warnings.map((warning) => `${relative('.', file)}:${warning}`))
      if (plan) plan.files?.add(file)
      else this.all.push({ per, size, files: new Set([file]) })
      return plan === this.all[0]
    } catch (error) {
      this.refused.push(refuseFile(file, error))
      return false
    }
  }
}
