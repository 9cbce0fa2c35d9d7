// The module that Vitest's `runner` option names.

import { currentRank } from '../current.ts'

export default currentRank().Runner
