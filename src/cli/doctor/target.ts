import type { Site } from '../../parent/placement/host.ts'
import type { PlainSetting } from '../../parent/placement/host-services.ts'
import type * as tasks from '../../shared/probes/tasks.ts'

type Tasks = typeof tasks

/** A node under examination, with the variables that a rank there would have. */
export interface Bench extends PlainSetting {
  site: Site
}

export function probe<Name extends keyof Tasks>(
  { site, env, timeoutMs }: Bench,
  name: Name,
  input: Parameters<Tasks[Name]>[0],
): Promise<Awaited<ReturnType<Tasks[Name]>>> {
  return site.ask('runProbe', name, input, { env, timeoutMs }) as never
}
