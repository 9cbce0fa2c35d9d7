// Checks that a run could not make. They are shown in the summary and the report, and fail a strict lane.

/** The keys of the table in python/_vitest_nccl/hooks.py. */
export type HookName =
  | 'groups'
  | 'making'
  | 'calls'
  | 'callTimeouts'
  | 'nativeThreads'
  | 'ddpCheck'
  | 'groupCount'
  | 'deviceCheck'
  | 'store'
  | 'fixtures'
  | 'childNames'
  | 'childErrors'
  | 'poolErrors'
  | 'executorErrors'
  | 'torchSpawn'
  | 'testClasses'
  | 'processStatuses'
  | 'continuousTests'
  | 'unittest'
  | 'teardown'
  | 'retries'
  | 'bytecode'
  | 'pytestFiles'
  | 'iniKeys'
  | 'terminal'
  | 'capture'
  | 'logRecords'
  | 'logFile'
  | 'tempFolders'
  | 'rerunFilters'
  | 'reruns'
  | 'storeWaits'
  | 'buffers'
  | 'values'
  | 'replicas'
  | 'forkedSpawn'
  | 'forkserver'
  | 'forkserverImport'

export interface LostCheck {
  code:
    | 'hookLost'
    | 'pythonNotProbed'
    | 'diskFull'
    | 'eventsLost'
    | 'tooManyCalls'
    | 'groupsUnknown'
    | 'ranksUnseen'
    | 'reductionUnseen'
    | 'mpiAlone'
  /** What was not checked and why, in whole sentences. */
  message: string
}

export function describeLostHook({ loses, reason }: { loses: string; reason: string }): string {
  return `${loses}, because ${reason}.`
}
