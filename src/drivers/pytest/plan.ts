import type { ViteUserConfig } from 'vitest/config'
import type { TestProject } from 'vitest/node'
import { userEnvironment } from '../../engine/placement/environment.ts'
import { localHost } from '../../engine/placement/host.ts'
import { bareRequest, planWorld, type PytestPlan } from '../../engine/world/world-plan.ts'
import { ensureBinaries, findPackagedBinaries } from '../../shared/addon/ensure.ts'
import { PYTHON } from '../../shared/options/comments.ts'
import { PER, readComment } from '../../shared/options/file-comment.ts'
import { ProjectSetup } from '../../shared/options/project.ts'
import { defaultStartTimeout } from '../../shared/options/resolve.ts'
import { DEFAULT_GRACE_MS, type Settings } from '../../shared/options/types.ts'
import type { PythonSetting } from '../../shared/pytest/ask-once.ts'
import { findPython } from '../../shared/pytest/interpreter.ts'
import { readTextFile } from '../../shared/text-file.ts'
import { prepareForkServers } from './fork-servers.ts'
import { beginsByImporting } from './imports.ts'

const VITEST_TIMEOUT_MS = 5000

/** A part of Vite's config, for the plugin to add before Vitest 5 has filled in its defaults. */
export function noteGivenTimeout({ test }: ViteUserConfig): object {
  return { ncclHasTestTimeout: test?.testTimeout !== undefined }
}

/** Vitest's default suits no test that imports PyTorch, so only a value that the user gave counts. */
function chosenTimeout({ config, vite }: TestProject): number | undefined {
  const isGiven =
    config.testTimeout !== VITEST_TIMEOUT_MS ||
    Reflect.get(vite.config, 'ncclHasTestTimeout') === true ||
    process.argv.some((word) => /^--test-?timeout\b/i.test(word))
  return isGiven ? config.testTimeout : undefined
}

export function planPytest(
  project: TestProject,
  setup: ProjectSetup,
  file: string,
  source: string,
): PytestPlan {
  return fitToFile(describePytest(project, setup, file), source)
}

function fitToFile(plan: PytestPlan, source: string): PytestPlan {
  const preload = beginsByImporting(plan.preload, source, plan.file, plan.root) ? plan.preload : []
  return { ...plan, per: readComment(source, PER, PYTHON) ?? plan.per, preload }
}

function planFromSettings(
  { python, pytest, fork, preload }: Settings,
  file: string,
  root: string,
): PytestPlan {
  return {
    file,
    root,
    per: pytest.per ?? 'node',
    python: findPython(python, root, process.env),
    args: pytest.args ?? [],
    timeoutMs: undefined,
    graceMs: pytest.grace ?? DEFAULT_GRACE_MS,
    preload: (fork ?? true) ? ['torch', ...preload] : [],
  }
}

/** Has PyTorch imported for this file, and the GPUs described, while Vitest itself is still starting. */
export async function lookAheadToFile(settings: Settings, file: string): Promise<void> {
  const binaries = findPackagedBinaries()
  const pytest = fitToFile(planFromSettings(settings, file, process.cwd()), readTextFile(file))
  if (!binaries || settings.debugRank !== undefined) return
  const request = bareRequest(settings, [localHost(binaries, () => {})], file)
  const plan = await planWorld({ ...request, pytest }, settings.worldSize)
  await Promise.all([
    prepareForkServers(plan),
    plan.describeGpus(),
    ...plan.machines.map(({ host }) => plan.listGpusByBus(host)),
  ])
}

export function describePytest(
  project: TestProject,
  setup: ProjectSetup,
  file: string,
): PytestPlan {
  const plan = planFromSettings(setup.settings, file, project.config.root)
  const seconds = setup.command?.timeoutSeconds
  return {
    ...plan,
    // pytest finds its root and its ini file from the paths that it is given.
    args: [...(setup.command?.targets ?? [file]), ...plan.args],
    timeoutMs: seconds === undefined ? chosenTimeout(project) : Math.ceil(seconds * 1000),
  }
}

/** For a Python that runs outside any world. A conftest.py may read torchrun's variables all the same. */
export async function settingAlone(
  settings: Settings,
  root: string,
  own: Partial<PythonSetting> = {},
): Promise<PythonSetting> {
  const size = `${settings.worldSize === 'gpus' ? 1 : settings.worldSize}`
  const torchrun = {
    RANK: '0',
    LOCAL_RANK: '0',
    WORLD_SIZE: size,
    LOCAL_WORLD_SIZE: size,
    MASTER_ADDR: '127.0.0.1',
    MASTER_PORT: '0',
  }
  return {
    binaries: await ensureBinaries((message) => console.error(message)),
    python: findPython(settings.python, root, process.env),
    cwd: root,
    env: {
      ...userEnvironment(process.env, settings, 0),
      ...(settings.pytest.per === 'rank' && torchrun),
    },
    timeoutMs: settings.startTimeout ?? defaultStartTimeout(1),
    ...own,
  }
}
