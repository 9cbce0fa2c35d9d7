import { existsSync, statSync } from 'node:fs'
import { join } from 'node:path'
import { readFlag } from '../../shared/options/command.ts'
import { FIELDS } from '../../shared/options/fields.ts'
import { readVariables, stackLayers } from '../../shared/options/resolve.ts'
import { readWord, tidy } from '../../shared/options/typed-text.ts'
import type { Settings } from '../../shared/options/types.ts'
import { parseHeaderVersion, parseVersion } from '../../shared/parsers/nccl-header.ts'
import { readTextFile } from '../../shared/text-file.ts'
import { indent } from '../../shared/text.ts'
import { type Command, type Invocation, textOf } from './command.ts'
import { readConfig } from './doctor/config.ts'
import { examine } from './doctor/examine.ts'
import type { Finding } from './doctor/finding.ts'

const SETTINGS_BY_FLAG = {
  backend: 'backend',
  library: 'library',
  'world-size': 'worldSize',
  sharing: 'sharing',
  timeout: 'startTimeout',
} as const

function readCluster({ slurm, nodes, launcher }: Invocation['values']): Partial<Settings> {
  if (!slurm && nodes === undefined && launcher === undefined) return {}
  return {
    cluster: FIELDS.cluster.check(
      'A cluster',
      slurm ? 'slurm' : { nodes: readWord(textOf(nodes) ?? ''), launcher },
    ),
  }
}

function readFlags(values: Invocation['values']): Partial<Settings>[] {
  const flags = Object.entries(SETTINGS_BY_FLAG).flatMap(([flag, name]): Partial<Settings>[] => {
    const text = textOf(values[flag])
    return text === undefined ? [] : [{ [name]: readFlag(flag, name, text) }]
  })
  return [...flags, readCluster(values)]
}

function readBuiltWith(given: string): string {
  const inFolder =
    existsSync(given) && statSync(given).isDirectory()
      ? ['nccl.h', 'include/nccl.h'].map((name) => join(given, name))
      : [given]
  const header = inFolder.find((path) => existsSync(path))

  const version = header ? parseHeaderVersion(readTextFile(header)) : parseVersion(given)
  if (version) return version
  throw new Error(
    `--built-with takes an NCCL release such as 2.30.7, or an nccl.h. ${header ? `${header} does not define NCCL_MAJOR, NCCL_MINOR and NCCL_PATCH` : `${given} is neither`}.`,
  )
}

function print({ state, check, text, remedy }: Finding): void {
  const [first, ...rest] = [...text.split('\n'), ...(remedy ? [`Remedy: ${remedy}`] : [])]
  console.log(
    [
      `${state.padEnd(7)}  ${check}: ${first}`,
      ...rest.map((line) => `         ${indent(line)}`),
    ].join('\n'),
  )
}

export const doctor: Command = {
  summary: 'Check the GPUs, libraries and variables here, and run a real all-reduce',
  help: `Usage: vitest-nccl doctor [options]

Lists Python, pytest and PyTorch, GPUs, libraries, shared memory and suspicious variables, then runs
an all-reduce on a world and on a single-rank group, and lists the capabilities found. It reads the
Vitest config in this folder, and the VITEST_NCCL_ variables. The exit status is 1 if it finds a problem.

  --config file                Another config
  --project name               Its project, if not the first that has the plugin
  --built-with release|nccl.h  Judge code built with that release against the library that loads
  --library path               As the options of the same names
  --world-size n
  --sharing mode
  --backend name
  --slurm                      Examine every node of this allocation, and the links among them
  --nodes n --launcher command Or those that this launcher reaches, as in the option cluster
  --timeout ms                 For each check
  --json                       Print the findings as JSON`,
  options: {
    ...Object.fromEntries(
      [
        'built-with',
        'config',
        'project',
        'nodes',
        'launcher',
        ...Object.keys(SETTINGS_BY_FLAG),
      ].map((flag) => [flag, { type: 'string' }]),
    ),
    slurm: { type: 'boolean' },
    json: { type: 'boolean' },
  },
  async run({ values }) {
    const [variables, flags] = [readVariables(process.env), readFlags(values)]
    const builtWith =
      typeof values['built-with'] === 'string'
        ? readBuiltWith(tidy(values['built-with']))
        : undefined
    const { settings: configured, findings } = await readConfig(
      textOf(values.config),
      textOf(values.project),
    )
    const settings = stackLayers([configured ?? variables, ...flags])
    if (!values.json) findings.forEach(print)
    for await (const finding of examine(settings, builtWith)) {
      findings.push(finding)
      if (!values.json) print(finding)
    }
    const isHealthy = findings.every(({ state }) => state !== 'problem')
    if (values.json) console.log(JSON.stringify({ isHealthy, findings }, undefined, 2))
    return isHealthy ? 0 : 1
  },
}
