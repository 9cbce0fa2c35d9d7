import type { RunnerTestFile } from 'vitest'
import { labelError, normalizeError } from '../../engine/verdicts/error-merge.ts'
import { maskData, maskText } from '../../shared/known-secrets.ts'

/** A birpc message: a request with method and arguments, or a reply with result or error. */
export interface RpcMessage {
  t: 'q' | 's'
  i?: string
  m?: string
  a?: unknown[]
  r?: unknown
  e?: unknown
}

export interface RelayEvents {
  worldSize(): number
  onCollected(file: RunnerTestFile): void
  onConsole(
    rank: number,
    stream: 'stdout' | 'stderr',
    text: string,
    origin: string | undefined,
  ): void
}

/** `a.test.ts.snap` becomes `a.test.ts.rank-0-of-2.snap`. */
export function snapshotPathFor(path: string, rank: number, worldSize: number): string {
  return path.replace(/(\.[^./]*)?$/, `.rank-${rank}-of-${worldSize}$1`)
}

/** The rank of an unhandled error. A symbol, since Vitest prints an error's other properties. */
export const THROWN_ON = Symbol('rank')

function labelUnhandled(thrown: unknown, rank: number): unknown {
  const raw =
    typeof thrown === 'object' && thrown !== null
      ? (thrown as Record<string, unknown>)
      : { message: String(thrown) }
  return { ...maskData(labelError(normalizeError(raw), [rank])), [THROWN_ON]: rank }
}

function labelArguments(
  { m: method, a: [first, second, ...rest] = [] }: RpcMessage,
  rank: number,
): unknown[] | undefined {
  if (method === 'onUnhandledError') return [labelUnhandled(first, rank), second, ...rest]
  if (method === 'onAfterSuiteRun') {
    // Coverage is stored under these names, and ranks that used the same would overwrite each other.
    const meta = first as { testFiles: string[] }
    return [{ ...meta, testFiles: [...meta.testFiles, `rank ${rank}`] }]
  }
  const { annotation } = (method === 'onTaskArtifactRecord' ? second : {}) as {
    annotation?: { message: string }
  }
  if (!annotation) return undefined
  return [
    first,
    {
      ...(second as object),
      annotation: { ...annotation, message: maskText(`[rank ${rank}] ${annotation.message}`) },
    },
    ...rest,
  ]
}

/** Lets the ranks, and the pool itself, call Vitest's main process as if they were one worker. */
export class Relay {
  readonly #emit: (message: RpcMessage) => void
  readonly #pending = new Map<string, (reply: RpcMessage) => void>()
  #nextId = 0

  constructor(emit: (message: RpcMessage) => void) {
    this.#emit = emit
  }

  call(method: string, ...parameters: unknown[]): Promise<unknown> {
    return new Promise((resolve, reject) => {
      this.#request({ t: 'q', m: method, a: parameters }, ({ r, e }) =>
        e === undefined ? resolve(r) : reject(e as Error),
      )
    })
  }

  /** `after` is what Vitest must have heard before it can make sense of a test's artifact. */
  fromRank(
    rank: number,
    message: RpcMessage,
    reply: (message: RpcMessage) => void,
    events: RelayEvents,
    after: Promise<void>,
  ): void {
    const { m: method, i: id, a: [first] = [] } = message
    if (message.t !== 'q') return
    if (method === 'onCollected' || method === 'onUserConsoleLog') {
      const log = first as { type: 'stdout' | 'stderr'; content: string; origin?: string }
      if (method === 'onCollected')
        for (const file of first as RunnerTestFile[]) events.onCollected(file)
      else events.onConsole(rank, log.type, log.content.replace(/\n?$/, '\n'), log.origin)
      if (id) reply({ t: 's', i: id })
      return
    }

    const request = { ...message, a: labelArguments(message, rank) ?? message.a }
    const forward = (): void => {
      if (!id) return this.#emit(request)
      this.#request(request, (answer) => {
        const isPath = method === 'resolveSnapshotPath' && typeof answer.r === 'string'
        reply({
          ...answer,
          i: id,
          r: isPath ? snapshotPathFor(answer.r as string, rank, events.worldSize()) : answer.r,
        })
      })
    }
    if (method === 'onTaskArtifactRecord') void after.then(forward)
    else forward()
  }

  fromVitest(reply: RpcMessage): void {
    const deliver = this.#pending.get(reply.i ?? '')
    this.#pending.delete(reply.i ?? '')
    deliver?.(reply)
  }

  /** Vitest has stopped answering. */
  close(): void {
    for (const id of this.#pending.keys()) this.fromVitest({ t: 's', i: id })
  }

  #request(request: RpcMessage, onReply: (reply: RpcMessage) => void): void {
    const id = `nccl-${this.#nextId++}`
    this.#pending.set(id, onReply)
    this.#emit({ ...request, i: id })
  }
}
