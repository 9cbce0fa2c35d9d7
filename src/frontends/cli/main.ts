#!/usr/bin/env node
import { maskText } from '../../shared/known-secrets.ts'
import { UsageError } from '../../shared/options/command.ts'
import { packageVersion } from '../../shared/package.ts'
import { indentedTable, messageOf, printable, suggest } from '../../shared/text.ts'
import { type Command, type Invocation, parseInvocation } from './command.ts'

// Loaded when asked for, so that an agent does not wait for the other commands' modules.
const COMMANDS = new Map<string, () => Promise<Command>>([
  ['pytest', async () => (await import('./pytest.ts')).pytest],
  ['launch', async () => (await import('./launch.ts')).launch],
  ['status', async () => (await import('./status.ts')).status],
  ['doctor', async () => (await import('./doctor.ts')).doctor],
  ['lanes', async () => (await import('./lanes.ts')).lanes],
  ['report', async () => (await import('./report.ts')).report],
  ['diff', async () => (await import('./diff.ts')).diff],
  ['repro', async () => (await import('./repro.ts')).repro],
  ['bisect', async () => (await import('./bisect.ts')).bisect],
  ['build', async () => (await import('./build.ts')).build],
  ['agent', async () => (await import('./agent.ts')).agent],
])
const USAGE_ERROR = 2

async function usage(): Promise<string> {
  const rows = await Promise.all(
    Array.from(COMMANDS, async ([name, load]) => [name, (await load()).summary]),
  )
  return `Usage: vitest-nccl <command>\n\n${indentedTable(rows)}\n\nEach command has --help.`
}

async function main([name = '--help', ...args]: string[]): Promise<number> {
  if (['--help', '-h', 'help', '--version', '-v'].includes(name)) {
    console.log(name.includes('v') ? packageVersion() : await usage())
    return 0
  }
  const command = await COMMANDS.get(name)?.()
  if (!command) {
    console.error(`vitest-nccl has no command '${name}'. ${suggest(name, [...COMMANDS.keys()])}`)
    return USAGE_ERROR
  }

  let invocation: Invocation
  try {
    invocation = parseInvocation(command, args)
  } catch (error) {
    console.error(`${messageOf(error)}\n\n${command.help}`)
    return USAGE_ERROR
  }
  if (invocation.values.help) {
    console.log(command.help)
    return 0
  }
  return command.run(invocation).catch((error: unknown) => {
    if (!(error instanceof UsageError)) throw error
    console.error(`${error.message}\n\n${command.help}`)
    return USAGE_ERROR
  })
}

try {
  process.exitCode = await main(process.argv.slice(2))
} catch (error) {
  console.error(printable(maskText(messageOf(error))))
  process.exitCode = 1
}
