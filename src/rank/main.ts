// A rank's entry point.

import { CRASH_TRACE_FD, type RankConfig } from '../shared/protocol/messages/lifecycle.ts'
import { publishRank } from './current.ts'
import { Rank } from './rank.ts'
import { RankServices } from './services.ts'
import { defineLockstepRunner } from './vitest/lockstep-runner.ts'
import { importVitest } from './vitest/modules.ts'
import { VitestPort } from './vitest/port.ts'

/** Node makes a piped descriptor non-blocking, and native writes to it then lose lines. */
function makeOutputBlocking(): void {
  for (const stream of [process.stdout, process.stderr]) {
    const handle = Reflect.get(stream, '_handle') as
      | { setBlocking?(isBlocking: boolean): void }
      | undefined
    handle?.setBlocking?.(true)
  }
}

const port = new VitestPort()
const rank = new Rank(JSON.parse(process.argv.pop() ?? '') as RankConfig, (message) =>
  port.deliver(message),
)
rank.addon.reportCrashesTo(CRASH_TRACE_FD)
makeOutputBlocking()
// As in a forked worker, there is a `process.send`, and nobody listens to it.
process.send = () => true
if (rank.config.isDebugging) rank.clock.stop()

// Vitest copies the timers twice: as its modules load, and before it collects its first file.
let uninstallClock: (() => void) | undefined = rank.clock.install()
const vitest = await importVitest(rank.config.vitestDist)
uninstallClock()
uninstallClock = undefined

const onReady = (): void => {
  uninstallClock?.()
  uninstallClock = () => {}
}
publishRank(new RankServices(rank, defineLockstepRunner(rank, vitest, onReady)))

const { init, runBaseTests, setupEnvironment } = vitest.worker
const run =
  (method: 'run' | 'collect'): Parameters<typeof init>[0]['runTests'] =>
  (state, traces) => {
    uninstallClock ??= rank.clock.install()
    return runBaseTests(method, state, traces)
  }
init({
  post: (message) => port.post(rank, message as object),
  on: (listener) => port.on(listener),
  off: (listener) => port.off(listener),
  setup: setupEnvironment,
  runTests: run('run'),
  collectTests: run('collect'),
})
port.open()
