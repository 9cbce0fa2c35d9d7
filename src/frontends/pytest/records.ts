import { appendFileSync } from 'node:fs'
import { join, relative } from 'node:path'
import { retryPolicyOf, type SessionCase } from '../../drivers/pytest/case-settings.ts'
import { WHOLE_FILE } from '../../drivers/pytest/collections.ts'
import type { FileRecord } from '../../engine/report/file-record.ts'
import { OutputBudget, RunAllowance } from '../../engine/schedule/output-budget.ts'
import { shapeOf } from '../../engine/schedule/tasks.ts'
import { maskArguments, maskText } from '../../shared/known-secrets.ts'
import type { Per } from '../../shared/options/types.ts'
import type { WorldFacts } from '../../shared/protocol/facts.ts'
import type { FrontRequest } from '../../shared/protocol/pytest-front.ts'
import { describeGivenUp, type WhyNotRun } from '../../shared/protocol/states.ts'
import type { RetryPolicy, TaskResult, TaskShape, Verdict } from '../../shared/protocol/verdicts.ts'
import { groupBy, range } from '../../shared/ranks.ts'
import type { CommandRun } from '../command-run.ts'

/** They choose among a whole suite's cases, or write its results, and have no place in a rerun of a few. */
const OF_A_WHOLE_RUN =
  /^--(lf|last-failed|ff|failed-first|nf|new-first|sw(-\w+)?|stepwise(-\w+)?|store-durations)$/
const OF_A_WHOLE_RUN_WITH_VALUE = /^--(splits|group|junit-?xml|cov-fail-under)(=|$)/

function argumentsOfRerun(args: string[], targets: number[]): string[] {
  const isValue = (index: number): boolean =>
    OF_A_WHOLE_RUN_WITH_VALUE.exec(args[index - 1] ?? '')?.[2] === ''
  return args.filter(
    (word, index) =>
      !(
        targets.includes(index) ||
        OF_A_WHOLE_RUN.test(word) ||
        OF_A_WHOLE_RUN_WITH_VALUE.test(word) ||
        isValue(index)
      ),
  )
}

const FILE_ID = ''

/** Where a pytest run's verdicts and output go in the report. */
export class Records {
  /** Which of the arguments are paths and node ids, once the ranks have said. */
  targets: number[] = []

  readonly #run: CommandRun
  readonly #request: FrontRequest
  readonly #pytestCommand: string[] | undefined
  readonly #budget = new OutputBudget(new RunAllowance())
  readonly #byFile = new Map<string, FileRecord>()
  readonly #tests = new Map<SessionCase, TaskShape>()
  readonly #started = new Set<SessionCase>()
  /** Each worker's present ranks. */
  readonly #worlds: { facts: WorldFacts; logFolder: string | undefined }[] = []
  #per: Per = 'node'
  /** What the ranks printed before any file had a record. */
  #early: Parameters<Records['addOutput']>[] = []

  /** `pytestCommand` starts pytest with the plugin, unless `vitest-nccl pytest` did that. */
  constructor(run: CommandRun, request: FrontRequest, pytestCommand: string[] | undefined) {
    this.#run = run
    this.#request = request
    this.#pytestCommand = pytestCommand
  }

  /** The logs are made now, so that no new file appears in the project during a case. */
  addWorld(facts: WorldFacts, logFolder: string | undefined, worker: number): void {
    this.#worlds[worker] = { facts, logFolder }
    this.#per = facts.pytest?.per ?? this.#per
    for (const rank of logFolder ? range(facts.size) : [])
      appendFileSync(join(logFolder ?? '', `rank-${rank}.log`), '')
  }

  addCases(cases: SessionCase[], retry: RetryPolicy): void {
    for (const ofFile of groupBy(cases, ({ file }) => file)) {
      const tasks = new Map<string, TaskShape>()
      for (const each of ofFile) {
        let parent = FILE_ID
        for (const name of each.suites) {
          const id = `${parent}::${name}`
          tasks.set(id, shapeOf({ id, parent, name, type: 'suite' }))
          parent = id
        }
        const test = shapeOf({
          id: each.key,
          parent,
          name: each.name,
          type: 'test',
          retry: retryPolicyOf(each, retry),
        })
        tasks.set(test.id, test)
        this.#tests.set(each, test)
      }
      this.#of(ofFile[0].file).addTasks([...tasks.values()])
    }
    this.#early = []
  }

  testOf(each: SessionCase): TaskShape {
    return this.#tests.get(each) as TaskShape
  }

  addStart(each: SessionCase, worker: number): void {
    this.#started.add(each)
    this.#of(each.file, worker).addStart(this.testOf(each))
  }

  hasStarted(each: SessionCase): boolean {
    return this.#started.has(each)
  }

  /** With no case, it belongs to the collection, or to the end of the session. */
  addOutput(
    each: SessionCase | undefined,
    source: number | string,
    lines: string,
    worker: number,
  ): void {
    const text = this.#budget.admit(each?.key ?? FILE_ID, source, maskText(lines))
    if (text && each) this.#of(each.file, worker).addOutput(each.key, source, text)
    else if (text) this.#early.push([each, source, text, worker])
  }

  addResult(each: SessionCase, result: TaskResult, worker = 0): void {
    this.#of(each.file, worker).addResult(this.testOf(each), result)
  }

  addNotRun(each: SessionCase, givenUp: WhyNotRun): void {
    this.addResult(each, {
      state: 'skip',
      errors: [],
      attempts: [],
      verdicts: [],
      givenUp,
      note: describeGivenUp(givenUp),
    })
  }

  /** A failure outside any case, or a module that skipped itself. */
  addOutside(file: string | undefined, verdict: Verdict): void {
    if (file === undefined) return this.#run.fail(verdict)
    const record = this.#of(file)
    const result = {
      state: verdict.state,
      errors: verdict.errors,
      note: verdict.note,
      attempts: [],
      verdicts: [verdict],
    }
    if (verdict.state === 'fail') {
      for (const [, source, text] of this.#early) record.addOutput(FILE_ID, source, text)
      return record.addResult(shapeOf({ id: FILE_ID, name: file, type: 'suite' }), result)
    }
    const whole = shapeOf({ id: WHOLE_FILE, parent: FILE_ID, name: WHOLE_FILE, type: 'test' })
    record.addTasks([whole])
    record.addResult(whole, result)
  }

  #of(file: string, worker = 0): FileRecord {
    const world = this.#worlds[worker]
    const record = this.#byFile.get(file) ?? this.#makeRecord(file)
    if (world) record.addWorld(world.facts, world.logFolder)
    return record
  }

  #makeRecord(file: string): FileRecord {
    const { args, python } = this.#request
    const pytestCommand = this.#pytestCommand
    const pytest = {
      python: pytestCommand ? (python[0] ?? null) : (this.#run.settings.python ?? null),
      args: maskArguments(argumentsOfRerun(args, this.targets)),
      ...(this.#per === 'rank' && this.#run.settings.pytest.mpi && { mpi: true }),
    }
    const record = this.#run.recordFile(relative('.', file), {
      per: this.#per,
      pytest,
      pytestCommand,
    })
    record.addTasks([shapeOf({ id: FILE_ID, name: file, type: 'suite' })])
    this.#byFile.set(file, record)
    return record
  }
}
