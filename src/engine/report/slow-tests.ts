// Names tests that take long in the log, so that a CI job which is killed still says something.

import { printable } from '../../shared/text.ts'
import { listLiveWorlds, type LiveWorld, takeSnapshot } from '../world/live-worlds.ts'
import { describeBriefly } from './snapshot-text.ts'

const LONGEST_GAP_MS = 1000

/** A test is named after `afterMs`, and again whenever its time has doubled. Returns the function that stops it. */
export function announceSlowTests(
  afterMs: number,
  announce: (message: string) => void,
): () => void {
  const due = new WeakMap<LiveWorld, { startTime: number; runningMs: number }>()
  const look = async (world: LiveWorld): Promise<void> => {
    const { running, plan } = world
    if (!running || plan.isDebugging) return
    const { startTime } = running
    const [known, runningMs] = [due.get(world), Date.now() - startTime]
    if (runningMs < (known?.startTime === startTime ? known.runningMs : afterMs)) return
    due.set(world, { startTime, runningMs: 2 * runningMs })
    const taken = await takeSnapshot(world, false)
    if (taken) announce(printable(describeBriefly(taken, taken.snapshot)))
  }
  const lookAtAll = (): void => listLiveWorlds().forEach((world) => void look(world))
  const timer =
    afterMs > 0 ? setInterval(lookAtAll, Math.min(afterMs, LONGEST_GAP_MS)).unref() : undefined
  return () => clearInterval(timer)
}
