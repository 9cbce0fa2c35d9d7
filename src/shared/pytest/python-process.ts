import { join } from 'node:path'
import { packageRoot } from '../package.ts'
import type { ProbedEvents, ProbedSpec } from '../programs/probed-process.ts'
import { ProbedProcess } from '../programs/probed-process.ts'
import { Link } from '../protocol/link.ts'
import type { PythonEvents, PythonMethods } from '../protocol/pytest.ts'

export interface PythonSpec
  extends Omit<ProbedSpec, 'command' | 'speaksJson' | 'bypassesBytecode'> {
  /** The interpreter, after any words that wrap it. */
  python: string[]
}

export const RUN_PYTEST = join(packageRoot, 'python', 'run_pytest.py')

/** Otherwise the order of a set, and so of cases and their parameters, differs from rank to rank. */
export function withFixedHashes(env: NodeJS.ProcessEnv): NodeJS.ProcessEnv {
  return { ...env, PYTHONHASHSEED: /^\d+$/.exec(env.PYTHONHASHSEED ?? '')?.[0] ?? '0' }
}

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
        env: withFixedHashes(spec.env),
        bypassesBytecode: true,
        speaksJson: true,
      },
      { onMessage: (message) => this.link.receive(message), ...output },
    )
    this.link = new Link((message) => this.tree.send(message), events)
  }
}
