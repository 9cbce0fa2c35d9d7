import { settingAlone } from '../../parent/pytest/plan.ts'
import type { Settings } from '../../shared/options/types.ts'
import { findLibraryFile } from '../../shared/probes/library.ts'
import { askOnce } from '../../shared/pytest/ask-once.ts'
import { messageOf } from '../../shared/text.ts'
import type { Finding } from './finding.ts'

const CHECK = 'Python'

/** The Python, pytest and PyTorch that pytest files would run on. */
export async function examinePython(settings: Settings): Promise<Finding> {
  try {
    const setting = await settingAlone(settings, process.cwd())
    const library = settings.library && findLibraryFile(settings.library)?.path
    const { versions, value, loaded } = await askOnce({ ...setting, library }, 'describeTorch')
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
  } catch (error) {
    // A project may have no Python files, but whoever names an interpreter means to use it.
    return {
      check: CHECK,
      state: settings.python ? 'problem' : 'info',
      text: `pytest files cannot run. ${messageOf(error)}`,
    }
  }
}
