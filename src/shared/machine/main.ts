// The entry point of a query's process. It answers once, and waits to be killed.

import { loadAddon } from '../addon/load.ts'
import { messageOf } from '../text.ts'
import type { QueryAnswer, QueryRequest } from './run-query.ts'
import * as tasks from './tasks.ts'

const TASKS = { ...tasks }

async function answer({ name, input, parentPid }: QueryRequest): Promise<QueryAnswer> {
  try {
    loadAddon(input.addonPath).dieWithParent()
    // The parent may have died before that, and a task can hang for ever.
    if (process.ppid !== parentPid) process.exit(1)
    return { value: await TASKS[name](input as never) }
  } catch (error) {
    return { error: messageOf(error) }
  }
}

process.channel?.ref()
process.send?.(await answer(JSON.parse(process.argv[2] ?? '') as QueryRequest))
