import type { PlainSetting } from '../../../engine/placement/host-services.ts'
import type { Host } from '../../../engine/placement/host.ts'
import type * as tasks from '../../../shared/machine/tasks.ts'

type Tasks = typeof tasks

/** A node under examination, with the variables that a rank there would have. */
export interface QueryTarget extends PlainSetting {
  host: Host
}

export function query<Name extends keyof Tasks>(
  { host, env, timeoutMs }: QueryTarget,
  name: Name,
  input: Parameters<Tasks[Name]>[0],
): Promise<Awaited<ReturnType<Tasks[Name]>>> {
  return host.ask('runQuery', name, input, { env, timeoutMs }) as never
}
