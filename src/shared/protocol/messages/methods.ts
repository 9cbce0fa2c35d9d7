// Everything that a rank and the parent say to each other.

import type { Link } from '../link.ts'
import type { ParentBackendMethods, RankBackendMethods } from './backend.ts'
import type { ParentLifecycleMethods, RankLifecycleMethods } from './lifecycle.ts'
import type { ParentProgramMethods, RankProgramMethods } from './programs.ts'
import type { ParentVitestMethods, RankVitestMethods } from './vitest.ts'

export type ParentMethods = ParentLifecycleMethods &
  ParentBackendMethods &
  ParentProgramMethods &
  ParentVitestMethods

export type RankMethods = RankLifecycleMethods &
  RankBackendMethods &
  RankProgramMethods &
  RankVitestMethods

/** A rank's end of its link to the parent. */
export type ParentLink = Pick<Link<RankMethods, ParentMethods>, 'ask' | 'tell'>
