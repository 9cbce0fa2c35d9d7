import type { SessionCase } from '../../../drivers/pytest/case-settings.ts'
import type { CaseRun, GivenUp, SessionListener } from '../../../drivers/pytest/session.ts'
import type { CasesListener, PytestWorkers } from '../../../drivers/pytest/workers.ts'
import type { Verdict } from '../../../shared/protocol/verdicts.ts'

type Output = Parameters<SessionListener['output']>

/** What has happened to a case, and Vitest has not been shown. */
interface Backlog {
  steps: ((run: CaseRun) => Promise<void> | void)[]
  end?: { givenUp: GivenUp | undefined }
}

export interface ReplayServices
  extends Pick<CasesListener, 'retry' | 'last' | 'whyStopped' | 'status' | 'durationOf'> {
  onOutput(...output: Output): void
  onFailedStart(verdict: Verdict): void
}

/** A file's cases, which workers run side by side, and which Vitest must be shown one after another. */
export class ReplayedCases {
  /** Resolves when no worker runs any of them. */
  readonly done: Promise<void>

  readonly #services: ReplayServices
  readonly #backlogs: Map<SessionCase, Backlog>
  #wake: () => void = () => {}

  constructor(workers: PytestWorkers, cases: SessionCase[], services: ReplayServices) {
    this.#services = services
    this.#backlogs = new Map(cases.map((each) => [each, { steps: [] }]))
    this.done = workers.run(cases, {
      ...services,
      onStart: () => {},
      onAttempt: (each, attempt) => this.#add(each, (run) => run.onAttempt(attempt)),
      onEnd: (each, givenUp) => {
        this.#backlogOf(each).end = { givenUp }
        this.#wake()
      },
    })
    // `run` passes its rejection on.
    this.done.catch(() => {})
  }

  addOutput(each: SessionCase, ...output: Output): void {
    this.#add(each, () => this.#services.onOutput(...output))
  }

  /** As a session's `run`. It waits for the worker that has the case. */
  async run(each: SessionCase, run: CaseRun): Promise<GivenUp | undefined> {
    const backlog = this.#backlogOf(each)
    for (;;) {
      const step = backlog.steps.shift()
      if (step) await step(run)
      else if (backlog.end) return backlog.end.givenUp
      else await Promise.race([this.done, new Promise<void>((resolve) => (this.#wake = resolve))])
    }
  }

  #backlogOf(each: SessionCase): Backlog {
    return this.#backlogs.get(each) as Backlog
  }

  #add(each: SessionCase, step: Backlog['steps'][number]): void {
    this.#backlogOf(each).steps.push(step)
    this.#wake()
  }
}
