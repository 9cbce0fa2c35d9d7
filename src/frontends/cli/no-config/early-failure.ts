import { StoredRun } from '../../../engine/report/stored-run.ts'
import { maskText } from '../../../shared/known-secrets.ts'
import type { Settings } from '../../../shared/options/types.ts'
import { messageOf, printable } from '../../../shared/text.ts'
import { reportThrown } from '../../vitest/printed-errors.ts'
import { PytestOutputs } from '../../vitest/pytest/outputs.ts'
import { runFailure } from '../../vitest/run-state.ts'
import { ownVitestVersion } from '../checkout.ts'
import { outputDirOf } from './own-vitest.ts'

/** A failure that comes before Vitest must replace the last run's report all the same. */
export function failEarly(
  settings: Settings,
  error: unknown,
  junitFile: string | undefined,
): number {
  const run = new StoredRun(outputDirOf(settings), ownVitestVersion())
  if (junitFile) PytestOutputs.of(run).addJunit(junitFile)
  run.record.errors.push(
    runFailure({ cause: { kind: 'setup', ranks: [] }, errors: [reportThrown(messageOf(error))] }),
  )
  console.error(printable(`${maskText(messageOf(error))}\n[nccl] ${run.finish('failed').outcome}`))
  return 1
}
