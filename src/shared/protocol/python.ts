// Python's stacks and exceptions, as data.

export interface PythonFrame {
  file: string
  line: number
  name: string
  column?: number
}

/** The stacks of one process. Each has its innermost frame first. */
export interface PythonStacks {
  main: PythonFrame[]
  otherThreads: PythonFrame[][]
}

export interface PythonException {
  name: string
  message: string
  /** Innermost first. */
  frames: PythonFrame[]
}

export interface PythonError extends PythonException {
  /** Its causes, and for a group its members. */
  related: PythonException[]
  /** If a watched call or wait raised it, how long that had been waiting. */
  waitedMs?: number | null
  subtest?: string | null
}

/** What a main thread waits for outside any collective. A timeout is the program's own. */
export type OutsideWait =
  /** `isRanksOwn`: the store is the default group's, or the one on MASTER_PORT. */
  | {
      type: 'store'
      keys: string[]
      isRanksOwn: boolean
      waitedMs: number
      timeoutMs: number | null
    }
  /** `holder` is the id of the process that has the lock. */
  | { type: 'lock'; path: string; isPolling: boolean; holder?: number | undefined }
  /** For a pool's result, or for a child to end. */
  | { type: 'children'; timeoutMs: number | null }

/** What a process answers when it is asked where it stands. */
export interface PythonState {
  python: PythonStacks
  /** Those that are being handled in an except or finally block. */
  exceptions: PythonError[]
  wait: OutsideWait | null
}
