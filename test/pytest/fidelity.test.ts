// Each suite runs under its own harness and under the plugin, and the two must agree.

import { spawnSync } from 'node:child_process'
import { existsSync, rmSync, symlinkSync } from 'node:fs'
import { basename, delimiter, join } from 'node:path'
import { describe, test } from 'vitest'
import { readJunitFile } from '../../src/shared/parsers/junit.ts'
import { repository } from '../support/native.ts'
import { backend } from '../support/project.ts'
import { bareProject, canRun, python } from '../support/python.ts'
import { SUITES } from './fidelity-suites.ts'

/** PYTEST_PYTHONS names interpreters that have one release of pytest each, and every plugin that a suite needs. */
const named = process.env.PYTEST_PYTHONS?.split(delimiter)
const interpreters = named ?? (canRun('pytest', 'pytest') ? [python] : [])

const MODES = {
  // The ranks agree, so the first of torchrun's stands for both.
  '--nccl-ranks=2': { RANK: '0', LOCAL_RANK: '0', WORLD_SIZE: '2', TORCHELASTIC_RUN_ID: 'none' },
  '--nccl-gpus=2': {},
}

/** Leaves out what differs between any two runs, and the labels that name the ranks. */
function normalize(text, root) {
  return text
    .replaceAll(root, '')
    .replaceAll(basename(root), '')
    .replaceAll('[ranks 0-1] ', '')
    .replace(/0x[\da-f]+|\d+\.\d+s|\d+:\d\d:\d\d(\.\d+)?/g, '#')
    .replace(/^=+ | =+$/gm, '')
}

async function runAll(interpreter, suite, flags, variables) {
  const { files, links = {}, folder = '.', runs = [], compares = 'output', hasJunit = true } = suite
  const project = bareProject(undefined)
  for (const [name, text] of Object.entries(files)) project.write(name, text)
  for (const [name, target] of Object.entries(links)) symlinkSync(target, project.path(name))
  const junit = project.path('junit.xml')
  const env = {
    PYTHONPATH: join(repository, 'python'),
    VITEST_NCCL_BACKEND: backend,
    COLUMNS: '200',
    ...variables,
  }
  const results = []
  for (const line of runs.length > 0 ? runs : ['']) {
    const args = (line.match(/"[^"]*"|\S+/g) ?? []).map((word) => word.replaceAll('"', ''))
    const command = [
      '-m',
      'pytest',
      '-p',
      'pytest_nccl',
      ...flags,
      ...args,
      ...(hasJunit ? [`--junitxml=${junit}`] : []),
    ]
    rmSync(junit, { force: true })
    const { status, stdout } = await project.start(command, env, { program: interpreter, folder })
      .done
    const written = existsSync(junit) ? readJunitFile(junit) : []
    const cases = suite.hasOneResultForAnId
      ? [...new Map(written.map((each) => [each.name, each])).values()]
      : written
    const properties = cases.length > 0 && project.read('junit.xml').match(/<property .*?>/g)
    results.push({
      line,
      status,
      ...(compares !== 'status' && {
        cases: cases.map((each) => `${each.suite} ${each.name} ${each.state}`),
        properties,
      }),
      ...(compares === 'lines' && { lines: normalize(stdout, project.root).split('\n').sort() }),
      ...(compares === 'output' && { stdout: normalize(stdout, project.root) }),
    })
  }
  return results
}

describe.for(interpreters)('%s', (interpreter) => {
  const has = (module) => named || spawnSync(interpreter, ['-c', `import ${module}`]).status === 0

  describe.for(Object.keys(MODES))('%s', (flag) => {
    for (const [name, suite] of Object.entries(SUITES))
      test.runIf(!suite.needs || has(suite.needs)).concurrent(name, async ({ expect }) => {
        const own = await runAll(interpreter, suite, [], MODES[flag])
        expect(await runAll(interpreter, suite, [flag], {})).toEqual(own)
      })
  })
})
