import { readFlag } from '../../../shared/options/command.ts'
import type { Overrides } from '../../../shared/options/overrides.ts'
import { readVariables } from '../../../shared/options/resolve.ts'
import { type Command, type Invocation, textOf } from '../command.ts'
import type { Location } from './batches.ts'

export const RERUN_OPTIONS: Command['options'] = {
  test: { type: 'string' },
  trust: { type: 'boolean' },
  'whole-files': { type: 'boolean' },
  backend: { type: 'string' },
  root: { type: 'string' },
  config: { type: 'string' },
}

export const RERUN_HELP = `  --test text      Only the failures with this text in their file or name
  --trust          Also take what could load code from the report: libraries, such variables, the
                   interpreter, the command that was launched, and pytest's arguments. Selectors
                   such as -m and -k are always taken
  --whole-files    Run every test of the files, for a failure that depends on earlier tests
  --backend name   Run on this backend, and not on the report's
  --root folder    Where Vitest's root and config are, if not where the report says
  --config file`

/** The options that the user has chosen over the report's. */
export function readChoices(
  values: Invocation['values'],
  flags: Record<string, keyof Overrides['options']>,
): Overrides['options'] {
  const variables = readVariables(process.env)
  const entries = Object.entries(flags).flatMap(([flag, name]) => {
    const text = textOf(values[flag])
    const value = text === undefined ? variables[name] : readFlag(flag, name, text)
    return value === undefined ? [] : [[name, value]]
  })
  return Object.fromEntries(entries) as Overrides['options']
}

export function readLocation(values: Invocation['values']): Location {
  return {
    root: textOf(values.root),
    config: textOf(values.config),
    isTrusted: values.trust === true,
  }
}
