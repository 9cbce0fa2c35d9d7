// The one test file of `vitest-nccl launch`.

import { test } from 'vitest'
import { currentRank } from '../current.ts'

const { name, run } = currentRank().commandToLaunch()

test(name, { timeout: 0 }, run)
