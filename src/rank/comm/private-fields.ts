import type * as Inspector from 'node:inspector'
import { createRequire } from 'node:module'

const USES_PRIVATE_FIELD = /\bthis\.#|^\s*#[\w$]+\s*[;=]/m
const HANDOVER = 'vitest-pool-nccl.inspected'

const known = new WeakMap<object, boolean>()
let session: Inspector.Session | undefined

/** Judged from the source of its classes, which is far quicker than asking V8. */
export function mayHavePrivateFields(value: unknown): value is object {
  if (typeof value !== 'object' || value === null) return false
  const prototype = Object.getPrototypeOf(value) as object | null
  if (!prototype) return false
  let answer = known.get(prototype)
  if (answer === undefined) {
    const maker: unknown = Object.getOwnPropertyDescriptor(prototype, 'constructor')?.value
    const source = typeof maker === 'function' ? Function.prototype.toString.call(maker) : ''
    answer = USES_PRIVATE_FIELD.test(source) || mayHavePrivateFields(prototype)
    known.set(prototype, answer)
  }
  return answer
}

/** A session with its own thread answers at once. */
function ask<Answer>(method: string, parameters: object): Answer {
  if (!session) {
    const { Session } = createRequire(import.meta.url)('node:inspector') as typeof Inspector
    session = new Session()
    session.connect()
  }
  let outcome: { error: Error | null; answer: unknown } | undefined
  session.post(method, parameters, (error, answer) => {
    outcome = { error, answer }
  })
  if (!outcome || outcome.error)
    throw new Error(`Node's inspector did not answer ${method}.`, { cause: outcome?.error })
  return outcome.answer as Answer
}

/** The names and values of an object's `#fields`, which only the inspector can read. */
export function privateFieldsOf(value: object): [name: string, value: unknown][] {
  if (!mayHavePrivateFields(value)) return []
  const found: unknown[] = []
  Reflect.set(globalThis, Symbol.for(HANDOVER), { value, found })
  const handover = `globalThis[Symbol.for('${HANDOVER}')]`
  try {
    const { objectId } = ask<Inspector.Runtime.EvaluateReturnType>('Runtime.evaluate', {
      expression: `${handover}.value`,
      objectGroup: HANDOVER,
    }).result
    const { privateProperties = [] } = ask<{
      privateProperties?: Inspector.Runtime.InternalPropertyDescriptor[]
    }>('Runtime.getProperties', { objectId, ownProperties: true })
    const fields = privateProperties.filter((field) => field.value)
    ask('Runtime.callFunctionOn', {
      objectId,
      functionDeclaration: `function (...values) { ${handover}.found.push(...values) }`,
      arguments: fields.map((field) => field.value),
    })
    return fields.map(({ name }, index) => [name, found[index]])
  } finally {
    Reflect.deleteProperty(globalThis, Symbol.for(HANDOVER))
    ask('Runtime.releaseObjectGroup', { objectGroup: HANDOVER })
  }
}
