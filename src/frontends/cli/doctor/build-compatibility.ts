import { compareVersions } from '../../../shared/protocol/facts.ts'

export interface Judgement {
  state: 'ok' | 'warning' | 'problem'
  text: string
}

/** How code built with one release fares on another, where it uses the device API. */
export interface BuildVerdict {
  /** Kernels compiled along with the host code. */
  precompiled: Judgement
  /** Kernels compiled at run time, against the installed release's headers. */
  runTime: Judgement
}

/** Each layout of `ncclDevComm`, by the first release that has it. */
const LAYOUTS: { since: string; bytes?: number }[] = [
  { since: '2.33' },
  { since: '2.32', bytes: 248 },
  { since: '2.31' },
  { since: '2.30', bytes: 240 },
  { since: '2.29.4', bytes: 224 },
  { since: '2.29', bytes: 200 },
]

const isBefore = (left: string, right: string): boolean => compareVersions(left, right) < 0
const layoutOf = (version: string): (typeof LAYOUTS)[number] | undefined =>
  LAYOUTS.find(({ since }) => !isBefore(version, since))

function judgePrecompiled(built: string, runtime: string): Judgement {
  const problem = (text: string): Judgement => ({ state: 'problem', text })
  if (isBefore(built, '2.28'))
    return { state: 'ok', text: `${built} has no device API, so there is nothing to disagree on` }
  if (built === runtime) return { state: 'ok', text: 'the releases are the same' }
  if (isBefore(runtime, '2.28')) return problem(`${runtime} has no device API. Run with ${built}`)
  if (isBefore(runtime, '2.29')) {
    return problem(
      `${runtime} checks no versions, and ${isBefore(built, '2.29') ? 'its structs may differ' : 'can crash on the newer structs'}. Run with ${built}`,
    )
  }
  if (isBefore(runtime, built))
    return problem(
      `NCCL refuses a build newer than itself. Run with ${built} or later, or build with ${runtime}`,
    )
  if (isBefore(built, '2.29.2') || (built === '2.29.4' && !isBefore(runtime, '2.30'))) {
    return problem(
      `NCCL does not know the layout of ${built}, and refuses it. Build with ${runtime}`,
    )
  }
  if (isBefore(built, '2.30') && layoutOf(built) !== layoutOf(runtime)) {
    return {
      state: 'warning',
      text: `load/store works, but GIN reads as absent and is refused. For GIN, build with ${runtime}`,
    }
  }
  return { state: 'ok', text: `NCCL writes the device communicator in the layout of ${built}` }
}

export function judgeBuild(built: string, runtime: string): BuildVerdict {
  const precompiled = judgePrecompiled(built, runtime)
  const [written, expected] = [layoutOf(built), layoutOf(runtime)]
  // Releases past the table share no known layout, unless they are the same release.
  const isSameLayout = built === runtime || (written === expected && written !== LAYOUTS[0])
  if (precompiled.state === 'problem' || !written || isSameLayout)
    return { precompiled, runTime: precompiled }

  const sizes =
    written.bytes && expected?.bytes ? ` (${written.bytes} bytes against ${expected.bytes})` : ''
  const cure = isBefore(built, '2.31')
    ? `Build with ${runtime}`
    : 'Set useRuntimeVersion, and allocate devCommRuntimeVersionSize bytes'
  return {
    precompiled,
    runTime: {
      state: 'warning',
      text: `the host code gets the layout of ${built}, and the kernels expect that of ${runtime}${sizes}, with no error from NCCL. ${cure}`,
    },
  }
}
