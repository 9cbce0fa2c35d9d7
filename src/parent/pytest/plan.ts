import type { ViteUserConfig } from 'vitest/config'
import type { TestProject } from 'vitest/node'
import { ensureBinaries } from '../../shared/addon/ensure.ts'
import { PYTHON } from '../../shared/options/comments.ts'
import { PER, readComment } from '../../shared/options/file-comment.ts'
import { ProjectSetup } from '../../shared/options/project.ts'
import { defaultStartTimeout } from '../../shared/options/resolve.ts'
import type { Settings } from '../../shared/options/types.ts'
import { DEFAULT_GRACE_MS } from '../../shared/options/types.ts'
import type { PythonSetting } from '../../shared/pytest/ask-once.ts'
import { findPython } from '../../shared/pytest/interpreter.ts'
import { userEnvironment } from '../placement/environment.ts'
import type { PytestPlan } from '../world/world-plan.ts'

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
  const per = readComment(source, PER, PYTHON)
  const plan = describePytest(project, setup, file)
  return { ...plan, per: per ?? plan.per }
}

export function describePytest(
  project: TestProject,
  setup: ProjectSetup,
  file: string,
): PytestPlan {
  const { python, pytest } = setup.settings
  const { root } = project.config
  const seconds = setup.command?.timeoutSeconds
  return {
    file,
    root,
    per: pytest.per ?? 'node',
    python: findPython(python, root, process.env),
    // pytest finds its root and its ini file from the paths that it is given.
    args: [...(setup.command?.targets ?? [file]), ...(pytest.args ?? [])],
    timeoutMs: seconds === undefined ? chosenTimeout(project) : Math.ceil(seconds * 1000),
    graceMs: pytest.grace ?? DEFAULT_GRACE_MS,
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
