import type { ParseArgsConfig } from 'node:util'
import { anchor, FIELDS } from '../shared/options/fields.ts'
import type { Settings } from '../shared/options/types.ts'

export interface Invocation {
  positionals: string[]
  values: Record<string, string | boolean | (string | boolean)[] | undefined>
}

/** The command line is wrong, so the command's help follows the message. */
export class UsageError extends Error {}

export function textOf(value: Invocation['values'][string]): string | undefined {
  return typeof value === 'string' ? value : undefined
}

/** A flag is read as its variable would be. */
export function readFlag<Name extends keyof Settings>(
  flag: string,
  name: Name,
  text: string,
): Settings[Name] {
  const { check, variable } = FIELDS[name]
  return anchor(name, check(`--${flag}`, variable?.read(text)), process.cwd()) as Settings[Name]
}

export interface Command {
  summary: string
  /** Printed by `--help`. */
  help: string
  options: NonNullable<ParseArgsConfig['options']>
  takesFiles?: boolean
  /** Resolves to the exit status. */
  run(invocation: Invocation): Promise<number>
}
