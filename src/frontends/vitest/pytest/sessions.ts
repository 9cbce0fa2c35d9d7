import type { TestProject, TestSpecification } from 'vitest/node'
import type { Closed, Collected, SessionListener } from '../../../drivers/pytest/session.ts'
import type { PytestWorkers } from '../../../drivers/pytest/workers.ts'
import { verdictOf } from '../../../engine/verdicts/verdict.ts'
import { EXIT, type PytestOptions } from '../../../shared/protocol/pytest.ts'
import type { Verdict } from '../../../shared/protocol/verdicts.ts'

/** An idle session looks this often for another world that wants its GPUs. */
const LOOK_EVERY_MS = 250

/** What each file that joins a session must be told. */
export interface SessionFacts {
  options: PytestOptions | undefined
  /** Each worker's present ranks. */
  worlds: Map<number, Parameters<SessionListener['worldStarted']>>
  imported: Set<string>
  /** That of the file whose turn it is. */
  listenerFor: (worker: number) => SessionListener
}

/** A session that has collected, with the files that it has still to run. */
export interface OpenSession extends SessionFacts {
  workers: PytestWorkers
  collected: Collected
  left: Set<string>
  /** 1 once anything in it has failed, as pytest's status would be. */
  status: number
}

function explainEnd({ verdict, ends, given }: Closed): Verdict[] {
  if (verdict.state === 'fail') return [verdict]
  const changed = ends.find((end) => ![EXIT.ok, EXIT.noTests, given].includes(end.status))
  const message = `pytest ended with status ${changed?.status}, set by a plugin or a conftest.py.`
  return changed ? [verdictOf({ kind: 'error', ranks: [], error: { name: 'Error', message } })] : []
}

/** Resolves to what went wrong as the session finished. */
export async function closeSession({
  workers,
  collected,
  status,
}: OpenSession): Promise<Verdict[]> {
  const given = status || (collected.cases.length === 0 ? EXIT.noTests : EXIT.ok)
  return (await workers.close(given)).flatMap(explainEnd)
}

/** The session of some files, which take turns in it: one, or under `isolate: false` all that need the same world. */
export class SharedSession {
  /** The run's files that no session has collected yet. */
  readonly waiting: Set<string>
  open: OpenSession | undefined

  readonly #onFailure: (verdict: Verdict) => void
  #turn: Promise<unknown> = Promise.resolve()
  #watch: NodeJS.Timeout | undefined

  /** `onFailure` hears what went wrong as an idle session was closed. */
  constructor(files: string[], onFailure: (verdict: Verdict) => void) {
    this.waiting = new Set(files)
    this.#onFailure = onFailure
  }

  inTurn(use: () => Promise<void>): Promise<void> {
    const turn = this.#turn.then(async () => {
      clearInterval(this.#watch)
      await use()
      if (this.open) this.#watch = setInterval(() => void this.#makeWay(), LOOK_EVERY_MS).unref()
    })
    this.#turn = turn.catch(() => {})
    return turn
  }

  /** Its files that have not run go to the next session. */
  take(): OpenSession | undefined {
    const { open } = this
    this.open = undefined
    for (const file of open?.left ?? []) this.waiting.add(file)
    return open
  }

  close(): Promise<void> {
    return this.inTurn(async () => {
      const open = this.take()
      for (const verdict of open ? await closeSession(open) : []) this.#onFailure(verdict)
    })
  }

  async #makeWay(): Promise<void> {
    if (await this.open?.workers.isInTheWay()) await this.close()
  }
}

/** The shared sessions of one run. */
export class SharedSessions {
  /** The run's pytest files. */
  specifications: readonly TestSpecification[] = []

  readonly #onFailure: (verdict: Verdict) => void
  readonly #byWorld = new Map<string, SharedSession>()

  constructor(onFailure: (verdict: Verdict) => void) {
    this.#onFailure = onFailure
  }

  /** `worldOf` gives the same text for files that need the same world. */
  find(
    project: TestProject,
    file: string,
    worldOf: (file: string) => string | undefined,
  ): SharedSession {
    const world = worldOf(file)
    const key = `${project.name} ${world}`
    const alike = (): string[] =>
      this.specifications.flatMap((each) =>
        each.project === project && worldOf(each.moduleId) === world ? each.moduleId : [],
      )
    const shared = this.#byWorld.get(key) ?? new SharedSession(alike(), this.#onFailure)
    this.#byWorld.set(key, shared)
    return shared
  }

  async endRun(): Promise<void> {
    const all = [...this.#byWorld.values()]
    this.#byWorld.clear()
    await Promise.all(all.map((shared) => shared.close()))
  }
}
