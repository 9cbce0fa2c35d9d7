import { pythonScript } from '../package.ts'
import { ProcessTree } from '../process/process-tree.ts'
import type { ProbeFolder } from '../programs/probe-folder.ts'
import type { StoreLine } from '../protocol/process-events.ts'

const HOLD_STORE = pythonScript('hold_store.py')

/** Holds PyTorch's store until all the ranks' programs have ended, as torchrun's agent does. */
export class StoreHolder {
  readonly #reaper: string
  readonly #folder: ProbeFolder
  readonly #env: NodeJS.ProcessEnv
  #process: ProcessTree | undefined

  constructor(reaper: string, folder: ProbeFolder, env: NodeJS.ProcessEnv) {
    this.#reaper = reaper
    this.#folder = folder
    this.#env = env
  }

  /** It runs on the Python that asks first. If it fails, rank 0 opens the store itself. */
  start({ python, path }: StoreLine): void {
    if (this.#process) return
    const { folder } = this.#folder
    this.#process = new ProcessTree(
      {
        reaper: this.#reaper,
        command: [python, HOLD_STORE, folder, `${this.#env.MASTER_PORT}`, ...path],
        env: this.#env,
        hasTerminal: false,
        program: { cwd: folder, preload: [] },
      },
      { onMessage: () => {}, onLines: () => {} },
    )
    this.#process.ended.then(() => this.#folder.turnOn('store-holder-gone')).catch(() => {})
  }

  async stop(): Promise<void> {
    this.#process?.kill()
    await this.#process?.ended
  }
}
