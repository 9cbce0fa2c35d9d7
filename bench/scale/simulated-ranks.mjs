// Many ranks in one process. They speak a real rank's protocol, and have no Vitest and no backend.
import { encodeFrame, FrameReader } from '../../dist/src/shared/protocol/frames.js'
import { Link } from '../../dist/src/shared/protocol/link.js'

const [size, calls] = process.argv.slice(2).map(Number)
const outcome = { state: 'pass', errors: [] }
const call = {
  kind: 'barrier',
  group: { communicator: 0, name: 'world' },
  phase: 0,
  host: 'scale.ts:1',
}

const links = Array.from(
  { length: size },
  (_, rank) => new Link((message) => process.stdout.write(encodeFrame([rank, message])), {}),
)
const frames = new FrameReader()
process.stdin.on('data', (chunk) => {
  process.stdout.cork()
  for (const [rank, message] of frames.read(chunk)) links[rank].receive(message)
  setImmediate(() => process.stdout.uncork())
})

async function live(link) {
  for (;;) {
    await link.ask('sync', { point: 'started', outcome })
    for (let made = 0; made < calls; made++) await link.ask('clear', call, undefined)
  }
}
await Promise.all(links.map(live))
