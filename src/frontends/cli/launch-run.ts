import { type ProgramToRun, ProgramWorld } from '../../drivers/program/program-world.ts'
import { WorldLease } from '../../engine/placement/world-lease.ts'
import type { FileRecord } from '../../engine/report/file-record.ts'
import { quoteWord } from '../../engine/report/reproduce.ts'
import { labelLines, OutputBudget, RunAllowance } from '../../engine/schedule/output-budget.ts'
import { shapeOf } from '../../engine/schedule/tasks.ts'
import { Attempts } from '../../engine/verdicts/attempts.ts'
import { raceSettingOf } from '../../engine/verdicts/races.ts'
import { planWorld } from '../../engine/world/world-plan.ts'
import { maskArguments, maskText } from '../../shared/known-secrets.ts'
import { type CommandLine, LAUNCH_FILE } from '../../shared/options/command.ts'
import { DEFAULT_GRACE_MS } from '../../shared/options/types.ts'
import type { Stream } from '../../shared/process/process-tree.ts'
import { describeSchedule } from '../../shared/protocol/schedule.ts'
import type { TaskShape } from '../../shared/protocol/verdicts.ts'
import { printable } from '../../shared/text.ts'
import type { CommandRun } from '../command-run.ts'
import { announce } from '../process.ts'

const FILE = shapeOf({ id: LAUNCH_FILE, type: 'suite', name: LAUNCH_FILE })

/** A program, as the one test of a report. */
export class LaunchCommand {
  readonly #run: CommandRun
  readonly #record: FileRecord
  readonly #test: TaskShape
  readonly #program: Omit<ProgramToRun, 'print' | 'schedule'>
  readonly #lease = new WorldLease()
  readonly #budget = new OutputBudget(new RunAllowance())
  #world: ProgramWorld | undefined
  #isInterrupted = false

  constructor(
    run: CommandRun,
    { per, timeoutSeconds = 0, retries }: CommandLine,
    command: string[],
  ) {
    const name = maskArguments(command).map(quoteWord).join(' ')
    this.#run = run
    this.#program = {
      name,
      command,
      per,
      timeoutMs: Math.ceil(timeoutSeconds * 1000),
      graceMs: run.settings.pytest.grace ?? DEFAULT_GRACE_MS,
    }
    this.#record = run.recordFile(LAUNCH_FILE, { per, program: command })
    this.#test = shapeOf({
      id: 'program',
      parent: FILE.id,
      type: 'test',
      name,
      retry: { count: retries, delay: 0 },
    })
  }

  /** Says whether it passed. */
  async run(): Promise<boolean> {
    const [record, test] = [this.#record, this.#test]
    const attempts = new Attempts(test, raceSettingOf(this.#run.settings))
    const request = {
      ...(await this.#run.describeWorld(LAUNCH_FILE)),
      per: this.#program.per,
      makeLogFolder: () => record.makeLogFolder(),
    }
    await this.#run.checkIsShared(this.#program.command.filter((word) => word.endsWith('.py')))
    record.addTasks([FILE, test])
    record.addStart(test)
    while (attempts.next) {
      const plan = await planWorld(request, this.#run.settings.worldSize)
      if (this.#isInterrupted) return false
      const { isTrial, schedule } = attempts.next
      if (isTrial)
        announce(`It runs again with ${schedule ? describeSchedule(schedule) : 'no delay'}.`)
      const [startTime, print] = [Date.now(), this.#print.bind(this)]
      this.#world = new ProgramWorld(
        plan,
        this.#lease,
        { ...this.#program, print, schedule },
        attempts.made.length,
      )
      record.addWorld(this.#world.facts)
      attempts.record(await this.#world.run(), startTime)
      if (this.#isInterrupted) return false
    }
    const { result } = attempts
    record.addResult(test, result)
    for (const { message } of result.state === 'fail' ? result.errors : [])
      console.error(printable(maskText(`\n${message}\n`)))
    return result.state === 'pass'
  }

  /** What the program does from now on is no verdict. */
  async interrupt(): Promise<void> {
    this.#isInterrupted = true
    await this.#run.stored.keepSnapshots()
  }

  /** Resolves when its processes are gone. */
  async stop(): Promise<void> {
    this.#isInterrupted = true
    await this.#world?.kill()
    this.#lease.release()
    await this.#run.leaveCluster()
  }

  #print(source: number | string, stream: Stream, lines: string): void {
    const text = maskText(lines)
    const kept = this.#budget.admit(this.#test.id, source, text)
    process[stream].write(labelLines(text, source))
    if (kept) this.#record.addOutput(this.#test.id, source, kept)
  }
}
