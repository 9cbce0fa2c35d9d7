// MPI's own calls are not watched, and a process that no mpiexec started is a world of one.

import type { LostCheck } from '../../shared/protocol/lost-checks.ts'
import type { Fault } from '../../shared/protocol/verdicts.ts'
import { ascending } from '../../shared/ranks.ts'
import type { WatchedProcess } from '../watching/process-table.ts'
import type { WatchedState } from '../watching/state.ts'

function listAlone({ ownRanks, setting, lasting }: WatchedState): WatchedProcess[] {
  return ownRanks && setting.size > 1 ? lasting.table.all.filter(({ mpi }) => mpi?.isAlone) : []
}

function describeAlone({ setting: { size, isPytest, mpiexec } }: WatchedState): string {
  const fact = `Each rank's MPI_COMM_WORLD had one member and not ${size}`
  if (mpiexec)
    return `${fact}, so ${mpiexec} belongs to another MPI than the suite loads. Name the right one with nccl_mpiexec, pytest.mpiexec or VITEST_NCCL_MPIEXEC.`
  const cure = isPytest
    ? 'pass --nccl-mpi or set pytest: { mpi: true }.'
    : `run: vitest-nccl launch --gpus ${size} -- mpiexec -n ${size} your-program`
  return `${fact}, since no mpiexec started the ranks. For a world of ${size}, ${cure}`
}

/** The cure, for ranks whose own code uses MPI and that have not worked together in any other way. */
export function adviseOnMpi(state: WatchedState): string | undefined {
  const isAskedFor = listAlone(state).some(({ mpi }) => mpi?.isAskedFor)
  return isAskedFor && state.largestGroup <= 1 ? describeAlone(state) : undefined
}

/** Until their processes end, the ranks may yet make a group of PyTorch's, which needs no mpiexec. */
export function blameMpi(state: WatchedState): Fault | undefined {
  const ranks = ascending(listAlone(state).map(({ owner }) => owner))
  const isOver = state.ownRanks?.ranks.every(({ end }) => end?.isGone)
  const message =
    state.setting.mpiexec && ranks.length > 0 ? describeAlone(state) : isOver && adviseOnMpi(state)
  if (!message) return undefined
  return { kind: 'requirement', ranks, error: { name: 'RequirementError', message }, origin: {} }
}

/** A library may start MPI only to see whether there is a world, so this fails nothing by itself. */
export function findLostMpiCheck(state: WatchedState): LostCheck[] {
  const hasWorkedTogether = state.largestGroup > 1
  const alone = listAlone(state).filter(({ mpi }) => mpi?.isAskedFor === hasWorkedTogether)
  const isOver = state.ownRanks?.ranks.every(({ end }) => end?.isGone)
  return isOver && alone.length > 0 ? [{ code: 'mpiAlone', message: describeAlone(state) }] : []
}

export function warnOfMpi({ active }: WatchedState): string[] {
  return [...active].some(({ mpi }) => mpi && !mpi.isAlone)
    ? ["MPI's own calls are not watched, so a rank that is stuck in one shows only at the timeout."]
    : []
}
