import { join } from 'node:path'
import { packageRoot } from '../package.ts'
import type { ProbedEvents, ProbedSpec } from '../programs/probed-process.ts'
import { ProbedProcess } from '../programs/probed-process.ts'
import { Link } from '../protocol/link.ts'
import type { PythonEvents, PythonMethods } from '../protocol/pytest.ts'

export interface PythonSpec extends Omit<ProbedSpec, 'command' | 'speaksJson'> {
  /** The interpreter, after any words that wrap it. */
  python: string[]
}

export const RUN_PYTEST = join(packageRoot, 'python', 'run_pytest.py')

/** python/run_pytest.py, and the link to it. */
export class PythonProcess extends ProbedProcess {
  readonly link: Link<PythonEvents, PythonMethods>

  constructor(
    { python, ...spec }: PythonSpec,
    events: PythonEvents,
    output: Omit<ProbedEvents, 'onMessage'>,
  ) {
    super(
      {
        ...spec,
        command: [...python, RUN_PYTEST],
        speaksJson: true,
      },
      { onMessage: (message) => this.link.receive(message), ...output },
    )
    this.link = new Link((message) => this.tree.send(message), events)
  }
}
