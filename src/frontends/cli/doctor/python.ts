import { askOnce, type PythonAnswer } from '../../../drivers/pytest/ask-once.ts'
import type { Settings } from '../../../shared/options/types.ts'
import { findLibraryFile } from '../../../shared/machine/library.ts'
import { describeLostHook } from '../../../shared/protocol/lost-checks.ts'
import type { TorchBuild } from '../../../shared/protocol/pytest.ts'
import { messageOf } from '../../../shared/text.ts'
import { type Finding, LOST_CHECK } from './finding.ts'

const CHECK = 'Python'

function describeVersions({ versions, value, loaded }: PythonAnswer<TorchBuild | null>): Finding {
  const start = `${versions.version} (${versions.path}), with pytest ${versions.pytestVersion}`
  const facts = { ...versions, torch: loaded.torch ?? null, library: loaded.library ?? null }
  if (!value)
    return {
      check: CHECK,
      state: 'info',
      text: `${start} and no PyTorch, so calls would not be watched`,
      facts,
    }
  const torch = value.hasDistributed
    ? `PyTorch ${loaded.torch?.version}`
    : 'a PyTorch that lacks torch.distributed'
  const nccl = loaded.library
    ? `loads NCCL ${loaded.library.version} (${loaded.library.path})`
    : loaded.torch?.builtWithNccl
      ? `has NCCL ${loaded.torch.builtWithNccl} linked in`
      : 'has no NCCL'
  return { check: CHECK, state: 'ok', text: `${start} and ${torch}, which ${nccl}`, facts }
}

function describeLostChecks({ versions, lostHooks }: PythonAnswer<unknown>): Finding[] {
  const texts = [
    ...lostHooks.map(describeLostHook),
    ...(versions.ignoresProbe
      ? [
          'It starts with -I, -E or -S, so the children that it spawns get no probe, and their calls are not watched.',
        ]
      : []),
  ]
  return texts.map((text) => ({ check: LOST_CHECK, state: 'warning', text }))
}

/** The Python, pytest and PyTorch that pytest files would run on, and what could not be checked there. */
export async function examinePython(settings: Settings): Promise<Finding[]> {
  try {
    const library = settings.library && findLibraryFile(settings.library)?.path
    const answer = await askOnce({ settings, cwd: process.cwd(), library }, 'describeTorch')
    return [describeVersions(answer), ...describeLostChecks(answer)]
  } catch (error) {
    // A project may have no Python files, but whoever names an interpreter means to use it.
    return [
      {
        check: CHECK,
        state: settings.python ? 'problem' : 'info',
        text: `pytest files cannot run. ${messageOf(error)}`,
      },
    ]
  }
}
