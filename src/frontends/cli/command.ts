import { parseArgs, type ParseArgsConfig } from 'node:util'
import { anchor, FIELDS } from '../../shared/options/fields.ts'
import type { Settings } from '../../shared/options/types.ts'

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
  /** Every word that is not one of its own options is another program's, and comes as a positional. */
  passesOn?: boolean
  /** The first word that is not one of its options begins another program's command. */
  takesProgram?: boolean
  /** Resolves to the exit status. */
  run(invocation: Invocation): Promise<number>
}

export function parseInvocation(
  { options: own, takesFiles = false, passesOn, takesProgram }: Command,
  args: string[],
): Invocation {
  const options = { ...own, help: { type: 'boolean', short: 'h' } } as const
  if (!passesOn && !takesProgram) return parseArgs({ args, options, allowPositionals: takesFiles })
  const { tokens } = parseArgs({ args, options, strict: false, tokens: true })
  if (takesProgram) {
    const { index = args.length, kind } = tokens.find((token) => token.kind !== 'option') ?? {}
    const { values } = parseArgs({ args: args.slice(0, index), options })
    return { values, positionals: args.slice(kind === 'positional' ? index : index + 1) }
  }
  const ours = new Set(
    tokens.flatMap((token) => {
      if (token.kind === 'option-terminator') return token.index
      const isOurs =
        token.kind === 'option' &&
        token.name in options &&
        args[token.index]?.startsWith(token.rawName)
      if (!isOurs) return []
      return token.inlineValue === false ? [token.index, token.index + 1] : token.index
    }),
  )
  const { values } = parseArgs({ args: args.filter((_, index) => ours.has(index)), options })
  return { values, positionals: args.filter((_, index) => !ours.has(index)) }
}
