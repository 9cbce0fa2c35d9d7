// Messages that carry Vitest's own worker protocol and state.

/** A snapshot that lives in a file which all ranks share. */
export interface SharedSnapshot {
  kind: 'inline' | 'file'
  /** `file:line:column`, or the file alone. */
  place: string
  content: string
  /** Vitest's own record of a pending write. */
  write?: unknown
}

export interface ParentVitestMethods {
  vitest(message: unknown): void
}

export interface RankVitestMethods {
  vitest(message: unknown): void
  /** Before a rerun in watch mode, in which any import may have changed. */
  forgetModules(): void
}
