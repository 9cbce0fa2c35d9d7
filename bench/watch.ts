import { once } from 'node:events'
import { writeFileSync } from 'node:fs'
import { type Command, type Figures, start } from './processes.ts'

const EDITS = 5

/** From saving an import of the test file to the end of the rerun, in which the edit must show. */
export async function timeReruns(
  command: Omit<Command, 'proof'>,
  imported: string,
  declaration: string,
): Promise<Figures> {
  const save = (edit: number): void => writeFileSync(imported, `${declaration} = ${edit}\n`)
  save(0)
  const { child, output } = start(command)
  const closed = once(child, 'close')
  const ran = async (edit: number): Promise<void> => {
    while (!new RegExp(`edit ${edit}\\n.*1 passed.*Waiting for file changes`, 's').test(output())) {
      if ((await Promise.race([once(child, 'output').then(() => 'more'), closed])) !== 'more')
        throw new Error(`Watch mode ended:\n${output().slice(-2000)}`)
    }
  }
  const times: number[] = []
  try {
    await ran(0)
    for (let edit = 1; edit <= EDITS; edit++) {
      // The watcher takes two saves in quick succession for one.
      await new Promise((resolve) => setTimeout(resolve, 150))
      const savedAt = performance.now()
      save(edit)
      await ran(edit)
      times.push((performance.now() - savedAt) / 1000)
    }
  } finally {
    child.kill()
    await closed
  }
  return { seconds: times.sort((left, right) => left - right)[EDITS >> 1] ?? Number.NaN }
}
