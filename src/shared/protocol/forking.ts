// What a fork server is started with, and what it says.

export interface ServerSettings {
  address: string
  reaper: string
  modules: string[]
  /** A pattern for the variables that native code may read as the modules are imported. */
  readByLibraries: string
  watchesCalls: boolean
  servesSpawn: boolean
  /** On one node. Past this many ranks, servers are shared. */
  mostServers: number
}

export interface VariablesRead {
  names: string[]
  prefixes: string[]
}

export interface ServerReady {
  type: 'ready'
  /** Why no fork would be like a fresh process. */
  obstacle: string | null
  variablesRead: VariablesRead
}

export type ServerMessage =
  | ServerReady
  /** An installed package has changed, so the server makes no more forks. */
  | { type: 'stale' }
