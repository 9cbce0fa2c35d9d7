import { digestOf } from '../placement/host-services.ts'
import type { Host } from '../placement/host.ts'

/** A node with a stale copy of the project would run other tests than those that are reported. */
export async function checkIsShared(hosts: Host[], path: string): Promise<void> {
  const own = digestOf(path)
  const digests = await Promise.all(hosts.map((host) => host.ask('digestOf', path)))
  const strays = hosts.filter((_, index) => digests[index] !== own)
  if (strays.length === 0) return
  throw new Error(
    `${path} is missing or different on ${strays.map(({ name }) => name).join(', ')}. The nodes must share the project's folder, under the same path.`,
  )
}
