import { appendFileSync } from 'node:fs'
import { join } from 'node:path'
import { backendInUse, type PytestFacts, type WorldFacts } from '../../shared/protocol/facts.ts'
import type { TaskResult, TaskShape } from '../../shared/protocol/verdicts.ts'
import { labelLines } from '../schedule/output-budget.ts'
import { causeKeyOf } from './causes.ts'
import {
  reportError,
  reportGroups,
  reportOutput,
  reportPrograms,
  reportRanks,
  roundMs,
} from './entries.ts'
import { reproduceCommand } from './reproduce.ts'
import type {
  Failure,
  NotRun,
  Place,
  RankOutput,
  ReportedTest,
  ReportedWorld,
  Unfinished,
  WorldSetup,
} from './types.ts'

/** For each rank and test. The rank's log has the rest. */
const OUTPUT_KEPT = 8192

/** An entry whose world is still live, and gets its id when the report is drawn up. */
export type Unplaced<Entry> = Omit<Entry, 'world'> & { world: WorldFacts | undefined }

export interface FileSetting {
  project: string
  file: string
  setup: Omit<WorldSetup, 'variables' | 'seed'> & { seed: number }
  /** The names in the config's `env`, which a rerun gets from there. */
  isFromConfig: (variable: string) => boolean
  makeLogFolder(): string
  onChange(): void
  /** The words that start pytest with our plugin, if the user started it so. */
  pytestCommand?: string[] | undefined
}

/** What one file adds to the report, and its ranks' logs. */
export class FileRecord {
  readonly setting: FileSetting
  readonly worlds: WorldFacts[] = []
  readonly tests: Unplaced<ReportedTest>[] = []
  readonly errors: Unplaced<Failure>[] = []
  readonly warnings: string[] = []

  readonly #tasks = new Map<string, TaskShape>()
  readonly #undecided = new Set<TaskShape>()
  readonly #output = new Map<string, RankOutput[]>()
  /** The file, and the suites and the test that have begun in it and not ended. */
  readonly #open = new Set<string>()
  #hasEnded = false
  /** The task under whose name each rank's log is being written. */
  #headings: string[] = []
  #logFolder: string | undefined
  /** Fresh ranks start before the last words of the lost ones are in. */
  #nextLogFolder: string | undefined
  #isShuffled = false
  /** The first task that is marked `only`. */
  #focused: TaskShape | undefined
  readonly #leftOut: NotRun[] = []
  readonly #givenUp: NotRun[] = []

  constructor(setting: FileSetting) {
    this.setting = setting
  }

  makeLogFolder(): string {
    this.#nextLogFolder = this.setting.makeLogFolder()
    return this.#nextLogFolder
  }

  /** A world that serves several files has one `logFolder` for all. */
  addWorld(world: WorldFacts, logFolder = this.#nextLogFolder): void {
    if (this.worlds.at(-1) === world) return
    // Workers take turns in one file.
    if (this.worlds.includes(world)) this.worlds.splice(this.worlds.indexOf(world), 1)
    this.worlds.push(world)
    this.#headings = []
    this.#logFolder = logFolder
  }

  addTasks(tasks: TaskShape[]): void {
    const ignored = tasks.find(({ retry }) => retry.isConditionIgnored)
    if (ignored) {
      this.warnings.push(
        `${this.setting.file}: A retry condition that is not a RegExp, as on '${ignored.name}', has no effect, so every failure is retried. Match the error's message, as in \`retry: { count: 2, condition: /timed out/ }\`.`,
      )
    }
    this.#focused ??= tasks.find(({ only }) => only)
    this.#isShuffled ||= tasks.some(({ shuffle }) => shuffle)
    for (const task of tasks) {
      this.#tasks.set(task.id, task)
      if (task.type !== 'test') continue
      if (task.leftOut) this.#leftOut.push({ ...this.#place(task.id), ...task.leftOut })
      else this.#undecided.add(task)
    }
  }

  addStart({ id }: TaskShape): void {
    this.#open.add(id)
  }

  /** The lines of a process that is no rank are kept with those of rank 0, under their label. */
  addOutput(id: string, source: number | string, lines: string): void {
    const [rank, text] =
      typeof source === 'number' ? [source, lines] : [0, labelLines(lines, source)]
    const byRank = this.#output.get(id) ?? []
    const all = `${byRank[rank]?.output ?? ''}${text}`
    // A slice would keep the whole of a large block alive.
    const output = Buffer.from(all.slice(-OUTPUT_KEPT)).toString()
    byRank[rank] = { rank, output, ...(all.length > OUTPUT_KEPT && { isOutputCut: true }) }
    this.#output.set(id, byRank)

    // A log for a rank beyond the world's would be a new file in the project, which a test may look for.
    const log = rank < (this.worlds.at(-1)?.size ?? Infinity) ? rank : 0
    const heading =
      this.#headings[log] === id
        ? ''
        : `--- ${[this.setting.file, ...this.#namesOf(id)].join(' > ')}\n`
    this.#headings[log] = id
    try {
      appendFileSync(
        join((this.#logFolder ??= this.makeLogFolder()), `rank-${log}.log`),
        heading + (log === rank ? text : labelLines(text, rank)),
      )
    } catch {
      // A full disk fails no test. Writing the report will say what is wrong.
    }
  }

  addResult(task: TaskShape, result: TaskResult): void {
    const { state, verdicts, note = this.#explainSkip(task), durationMs = 0, attempts } = result
    const [verdict] = verdicts
    if (task.type === 'suite') {
      for (const each of verdicts)
        this.errors.push({
          ...this.#describe(task, { ...result, errors: each.errors, verdicts: [each] }),
          outputs: this.#outputsOf(task.id),
        })
    } else if (state !== 'run' && (state === 'fail' || !task.leftOut)) {
      if (result.givenUp)
        this.#givenUp.push({ ...this.#place(task.id), ...result.givenUp, lanes: [] })
      this.tests.push({
        ...this.#describe(task, result),
        state,
        note,
        durationMs: roundMs(durationMs),
        attempts: attempts.length,
        afterRestart: (verdict?.trace?.world.restarts ?? 0) > 0,
        ...(verdict?.hashSeeds && { hashSeeds: verdict.hashSeeds }),
        ...(verdict?.race && { race: verdict.race }),
        ...(verdict?.stacks && { stacks: verdict.stacks }),
        ...(verdict?.trace && {
          turn: { processes: verdict.trace.world.id, startTime: attempts.at(-1)?.startTime ?? 0 },
        }),
        ...(verdict?.worker !== undefined && { worker: verdict.worker }),
        ...(verdict?.ranAgainAlone && { ranAgainAlone: verdict.ranAgainAlone }),
        ...reportPrograms(verdict),
        groups: verdict ? reportGroups(verdict) : [],
        ranks: verdict ? reportRanks(verdict, this.#outputsOf(task.id)) : [],
      })
    }
    this.#hasEnded ||= task.parent === undefined
    this.#open.delete(task.id)
    this.#undecided.delete(task)
    this.#output.delete(task.id)
    this.setting.onChange()
  }

  /** Tests that were left out, that the pool had to give up, or that have no verdict yet. */
  get notRun(): NotRun[] {
    return [
      ...this.#leftOut,
      ...this.#givenUp,
      ...Array.from(this.#undecided, ({ id }) => ({
        ...this.#place(id),
        code: 'unfinished' as const,
        reason: 'the run ended before it had a verdict',
        lanes: [],
      })),
    ]
  }

  get unfinished(): Unfinished[] {
    // While the file is imported, nothing has begun, and only it can have printed.
    const [imported = ''] = this.#output.keys()
    // Under pytest a file is not run as a whole, and workers may each be in one of its cases.
    const innermost =
      this.worlds.length > 0 && !this.#hasEnded ? [[...this.#open].at(-1) ?? imported] : []
    const ids = this.setting.setup.command ? [...this.#open] : innermost
    return ids.map((id) => ({ ...this.#place(id), outputs: this.#outputsOf(id) }))
  }

  describeWorld(world: WorldFacts | undefined): Omit<ReportedWorld, 'id'> {
    const { project, setup } = this.setting
    const {
      size = 0,
      fallbackReason = null,
      sharing = 'none',
      ranks = [],
      variables = {},
      nodes = [],
      gpus = [],
    } = world ?? {}
    const { hasUsedNccl: _, ...pytest } = world?.pytest ?? {}
    return {
      project,
      size,
      backend: (world && backendInUse(world)) ?? null,
      fallbackReason,
      sharing,
      setup: {
        ...setup,
        variables,
        seed: this.#isShuffled || setup.shufflesTests ? setup.seed : null,
        ...(world?.seed !== undefined && { ranksSeed: world.seed }),
      },
      nodes,
      gpus,
      ...(world?.virtualGpus && { virtualGpus: world.virtualGpus }),
      ...(world?.workers && { workers: world.workers }),
      ranks,
      ...(world?.pytest?.python && { pytest: pytest as PytestFacts }),
      starts: world ? [world.start] : [],
    }
  }

  /** A failure of the whole file that came from outside its ranks' lockstep. */
  describeFailure(failure: Pick<Failure, 'cause' | 'errors'>): Unplaced<Failure> {
    const world = this.worlds.at(-1)
    return { ...this.#place(''), world, ...failure, reproduce: this.#reproduce(world, '', false) }
  }

  /** Vitest gives no reason for the tests that an `only` leaves out. */
  #explainSkip(task: TaskShape): string | null {
    const isFocused = (each: TaskShape | undefined): boolean =>
      each !== undefined && (each.only || isFocused(this.#tasks.get(each.parent ?? '')))
    return this.#focused && task.mode === 'skip' && !isFocused(task)
      ? `'${this.#focused.name}' is marked .only`
      : null
  }

  #outputsOf(id: string): RankOutput[] {
    return this.#output.get(id)?.flatMap(reportOutput) ?? []
  }

  #reproduce(
    world: WorldFacts | undefined,
    id: string,
    isTest: boolean,
    schedule?: string,
  ): string {
    const target = { ...this.#place(id), ...this.#nodeIdOf(id), isTest, schedule }
    return reproduceCommand(this.describeWorld(world), target, this.setting)
  }

  #nodeIdOf(id: string): Pick<Failure, 'nodeId'> {
    const { file, setup } = this.setting
    return setup.pytest ? { nodeId: [file, ...this.#namesOf(id)].join('::') } : {}
  }

  #place(id: string): Place {
    const { project, file } = this.setting
    return { project, file, name: this.#namesOf(id).join(' > ') }
  }

  #describe(
    task: TaskShape,
    { state, errors, attempts, verdicts: [verdict] }: TaskResult,
  ): Unplaced<Failure> {
    // After retries, the errors begin with those of the first attempt that failed.
    const [lead] = [...attempts.map((each) => each.verdict), verdict].flatMap(
      (each) => each?.failures ?? [],
    )
    const place = this.#place(task.id)
    const isFailure = state === 'fail'
    const world = verdict?.trace?.world ?? (isFailure ? this.worlds.at(-1) : undefined)
    return {
      ...place,
      ...this.#nodeIdOf(task.id),
      world,
      cause: (isFailure && verdict?.cause) || null,
      ...(isFailure &&
        lead && { causeKey: causeKeyOf(lead.kind, reportError(lead.error), lead.origin) }),
      errors: errors.map(reportError),
      reproduce: isFailure
        ? this.#reproduce(world, task.id, task.type === 'test', verdict?.race?.failedUnder)
        : null,
    }
  }

  #namesOf(id: string): string[] {
    const task = this.#tasks.get(id)
    return task?.parent === undefined ? [] : [...this.#namesOf(task.parent), task.name]
  }
}
