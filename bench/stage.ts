// A temporary project with the workloads in it, and what this machine has to run them on.

import { execFileSync, spawnSync } from 'node:child_process'
import { cpSync, mkdirSync, mkdtempSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs'
import { availableParallelism, tmpdir } from 'node:os'
import { join } from 'node:path'

/** This file runs from build/bench. */
export const repository = join(import.meta.dirname, '..', '..')

export const PYTHON = process.env.PYTORCH_PYTHON ?? 'python3'

export interface Stage {
  folder: string
  /** None without a GPU. */
  library: string | undefined
  /** One that has sharing: 'p2p'. */
  p2pLibrary: string | undefined
  hasPyTorch: boolean
  description: string
}

interface Finding {
  check: string
  state: string
  facts?: { path?: string; version?: string; name?: string; driverVersion?: string }
}

function examine(library: string | undefined): Finding[] {
  const words = [
    join(repository, 'dist/src/frontends/cli/main.js'),
    'doctor',
    '--json',
    '--world-size=1',
    ...(library ? ['--library', library] : []),
  ]
  const { findings } = JSON.parse(
    spawnSync(process.execPath, words, { encoding: 'utf8' }).stdout,
  ) as { findings: Finding[] }
  return findings.filter(({ state }) => state === 'ok')
}

function layOut(folder: string): void {
  cpSync(join(repository, 'bench', 'workloads'), folder, { recursive: true })
  cpSync(join(repository, 'bench', 'peers'), folder, { recursive: true })
  for (const name of ['node_modules', 'files', 'suite']) mkdirSync(join(folder, name))
  symlinkSync(join(repository, 'node_modules', 'vitest'), join(folder, 'node_modules', 'vitest'))
  // A copy, since Vitest would transform a linked package, and does not an installed one.
  const installed = join(folder, 'node_modules', 'vitest-pool-nccl')
  for (const name of [
    'package.json',
    'CMakeLists.txt',
    'dist',
    'native',
    'python',
    'docs',
    `build/linux-${process.arch}`,
  ])
    cpSync(join(repository, name), join(installed, name), { recursive: true })
  symlinkSync(join(repository, 'node_modules'), join(installed, 'node_modules'))
  writeFileSync(join(folder, 'package.json'), '{ "type": "module" }')
  const sums = readFileSync(join(folder, 'sums.workload.ts'), 'utf8')
  for (let file = 1; file <= 20; file++) writeFileSync(join(folder, 'files', `${file}.ts`), sums)
  writeFileSync(
    join(folder, 'watched.workload.ts'),
    `import { edit } from './edit.ts'\nconsole.log('edit', edit)\n${sums}`,
  )
}

function layOutPython(folder: string): void {
  const sums = readFileSync(join(folder, 'test_torchrun.py'), 'utf8')
  for (const count of [10, 200]) {
    mkdirSync(join(folder, `files-${count}`))
    for (let file = 1; file <= count; file++)
      writeFileSync(join(folder, `files-${count}`, `test_${file}.py`), sums)
  }
  writeFileSync(
    join(folder, 'test_watched.py'),
    `from edit import EDIT\nprint("edit", EDIT)\n${sums}`,
  )
  for (const name of ['test_pytorch_suite.py', 'expecttest.py'])
    cpSync(join(repository, 'test/projects/pytest-children', name), join(folder, 'suite', name))
  // So that pytest does not load the conftest.py above.
  writeFileSync(join(folder, 'suite', 'pytest.ini'), '[pytest]\n')
}

function buildFloor(folder: string): void {
  const sources = [
    'bench/floor.cc',
    'native/core/shared_library.cc',
    'native/cuda/driver.cc',
    'native/nccl/library.cc',
  ]
  execFileSync(
    'c++',
    ['-std=c++17', '-O2', '-Inative', ...sources, '-o', join(folder, 'floor'), '-ldl'],
    { cwd: repository },
  )
}

export function setStage(p2pLibrary: string | undefined): Stage {
  const folder = mkdtempSync(join(tmpdir(), 'vitest-nccl-bench-'))
  layOut(folder)
  layOutPython(folder)
  const torch = spawnSync(
    PYTHON,
    ['-c', 'import importlib.metadata as m; m.version("pytest"); print(m.version("torch"))'],
    { encoding: 'utf8' },
  )
  const factsOf = (findings: Finding[], check: string): Finding['facts'] =>
    findings.find((each) => each.check === check)?.facts
  const findings = examine(undefined)
  const [gpu, nccl] = [factsOf(findings, 'GPU 0'), factsOf(findings, 'NCCL')]
  const machine = `PyTorch ${torch.stdout?.trim() || 'absent'}, ${availableParallelism()} cores, Node ${process.versions.node}`
  if (!gpu || !nccl)
    return {
      folder,
      library: undefined,
      p2pLibrary: undefined,
      hasPyTorch: torch.status === 0,
      description: `No GPU, ${machine}`,
    }

  buildFloor(folder)
  const newer = p2pLibrary ? factsOf(examine(p2pLibrary), 'NCCL') : nccl
  const hasP2p = (newer?.version ?? '').localeCompare('2.30.3', 'en', { numeric: true }) >= 0
  return {
    folder,
    library: nccl.path,
    p2pLibrary: hasP2p ? newer?.path : undefined,
    hasPyTorch: torch.status === 0,
    description: `${gpu.name}, driver ${gpu.driverVersion}, NCCL ${nccl.version}${hasP2p ? ` (p2p: ${newer?.version})` : ''}, ${machine}`,
  }
}
