// A follower's side in the worker thread.

import type { Stream } from '../process/process-tree.ts'
import { ProgramProcess } from '../programs/program-process.ts'
import { Link } from '../protocol/link.ts'
import type { FollowerEvents, FollowerMethods } from '../protocol/messages/following.ts'
import { FollowedPython } from './followed-python.ts'
import type { FollowerTask, FromWorker, ToWorker } from './follower.ts'

const MOST_UNREAD = 64
/** If the engine has gone or is stopped, the thread must still hear that it is to end. */
const LONGEST_WAIT_MS = 1000

export default async function follow({ port, unread, folder }: FollowerTask): Promise<void> {
  const post = (message: FromWorker): void => {
    port.postMessage(message)
    const count = Atomics.add(unread, 0, 1) + 1
    if (count > MOST_UNREAD) Atomics.wait(unread, 0, count, LONGEST_WAIT_MS)
  }
  const onLines = (stream: Stream, text: string): void => post({ stream, text })
  let python: FollowedPython | undefined
  let program: ProgramProcess | undefined
  const link: Link<FollowerMethods, FollowerEvents> = new Link<FollowerMethods, FollowerEvents>(
    (message) => post({ message }),
    {
      startPython: (start) => {
        python = new FollowedPython(start, folder, link, onLines)
      },
      toPython: (message) => python?.send(message),
      runProgram: async (start) => {
        program = new ProgramProcess(start, {
          onEvents: (events) => link.tell('watched', events),
          onLines,
        })
        return program.report
      },
      examineProgram: async (options) => (python ?? program)?.examine(options),
      stopProgram: async () => program?.stop(),
      dropLongLogs: () => program?.probeFolder.dropLongLogs(),
    },
  )
  await new Promise<void>((resolve) => {
    port.on('close', resolve)
    port.on('message', (each: ToWorker) =>
      each === 'kill' ? resolve() : link.receive(each.message),
    )
  })
  await (python ?? program)?.kill()
  port.close()
}
