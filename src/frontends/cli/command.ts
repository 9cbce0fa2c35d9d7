import { parseArgs, type ParseArgsConfig } from 'node:util'

export interface Invocation {
  positionals: string[]
  values: Record<string, string | boolean | (string | boolean)[] | undefined>
}

export function textOf(value: Invocation['values'][string]): string | undefined {
  return typeof value === 'string' ? value : undefined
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
