import { join } from 'node:path'
import { packageRoot } from '../package.ts'
import type { ProcessEvents } from '../process/process-tree.ts'
import type { ProbedSpec } from '../programs/probed-process.ts'
import { ProbedProcess } from '../programs/probed-process.ts'
import { Link } from '../protocol/link.ts'
import type { PythonEvents, PythonMethods } from '../protocol/pytest.ts'

export interface PythonSpec extends Omit<ProbedSpec, 'command' | 'subsystems' | 'speaksJson'> {
  /** The interpreter, after any words that wrap it. */
  python: string[]
}

/** python/run_pytest.py, and the link to it. */
export class PythonProcess extends ProbedProcess {
  readonly link: Link<PythonEvents, PythonMethods>

  constructor(
    { python, ...spec }: PythonSpec,
    events: PythonEvents,
    onLines: ProcessEvents['onLines'],
  ) {
    super(
      {
        ...spec,
        command: [...python, join(packageRoot, 'python', 'run_pytest.py'), spec.libraryProbe],
        // Otherwise the order of a set, and so of cases and their parameters, differs from rank to rank.
        env: {
          ...spec.env,
          PYTHONHASHSEED: /^\d+$/.exec(spec.env.PYTHONHASHSEED ?? '')?.[0] ?? '0',
        },
        subsystems: ['INIT'],
        speaksJson: true,
      },
      { onMessage: (message) => this.link.receive(message), onLines },
    )
    this.link = new Link((message) => this.tree.send(message), events)
  }
}
