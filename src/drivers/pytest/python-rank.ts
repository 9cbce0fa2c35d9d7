import { Tail } from '../../shared/process/lines.ts'
import { Link } from '../../shared/protocol/link.ts'
import type {
  FollowerEvents,
  LoadedFacts,
  PythonEnd,
} from '../../shared/protocol/messages/following.ts'
import type { PythonEvents, PythonMethods } from '../../shared/protocol/pytest.ts'
import { messageOf } from '../../shared/text.ts'

/** What a rank's Python has to say, apart from its answers. */
export interface PythonRankEvents extends PythonEvents {
  watched: FollowerEvents['watched']
  loaded: (facts: LoadedFacts) => void
  ended: (end: PythonEnd) => void
}

/** The engine's link to one rank's Python, which goes through that rank's follower. */
export class PythonRank {
  readonly link: Link<PythonEvents, PythonMethods>
  /** For the follower's messages. */
  readonly handlers: FollowerEvents
  /** What pytest's own process printed last, captured or not. */
  readonly tail = new Tail()
  end: PythonEnd | undefined

  constructor(toPython: (message: unknown) => void, events: PythonRankEvents) {
    const { watched, loaded, ended, ...own } = events
    const pythonEnded = (end: PythonEnd): void => {
      if (this.end) return
      this.end = end
      ended(end)
    }
    this.link = new Link(toPython, own)
    this.handlers = {
      watched,
      loaded,
      pythonEnded,
      fromPython: (message) => {
        try {
          this.link.receive(message)
        } catch (error) {
          pythonEnded({ ending: { how: 'unreadable', reason: messageOf(error) }, crash: undefined })
        }
      },
    }
  }
}
