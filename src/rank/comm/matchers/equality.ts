// Vitest's own matchers cannot await a buffer's contents. Where the answer depends on them, they refuse.

import type * as Vitest from 'vitest'
import { BufferView } from '../buffers/buffer.ts'
import { assumingContents, isAssumingContents } from '../buffers/contents.ts'
import { captureCallSite, pointAt } from '../call-site.ts'
import { mayHavePrivateFields, privateFieldsOf } from '../private-fields.ts'

export type Assertions = Pick<typeof Vitest, 'chai' | 'expect'>

/** Those that compare deeply, and can run twice without effects. `toBe` compares for its hint. */
const DEEP_MATCHERS =
  /^to(Be|BeOneOf|(Strict|Contain)?Equal|MatchObject|HaveProperty|\w*(Called|Return|Resolved)\w*With)$/

function refusal(what: string): TypeError {
  return new TypeError(
    `${what} cannot compare what DeviceBuffers hold, since reading them is asynchronous. ` +
      'Use await expect(a).toHaveValues(b), or compare await a.toArray().',
  )
}

/** The buffers that an object keeps in private fields, where no comparison would look. */
function hiddenBuffers(owner: unknown): BufferView[] {
  if (!mayHavePrivateFields(owner) || owner instanceof BufferView) return []
  const reached = new Set(privateFieldsOf(owner).map(([, value]) => value))
  for (const value of reached) {
    if (typeof value !== 'object' || value === null) continue
    if (value instanceof BufferView || ArrayBuffer.isView(value)) continue
    const members = [
      ...(value instanceof Map || value instanceof Set ? (value as Iterable<unknown>) : []),
      ...Object.values(Object.getOwnPropertyDescriptors(value)).map((each): unknown => each.value),
      ...privateFieldsOf(value).map(([, field]) => field),
    ]
    for (const member of members) reached.add(member)
  }
  return [...reached].filter((value): value is BufferView => value instanceof BufferView)
}

/** `false` if the two are, or hide, different buffers. Otherwise their properties decide. */
function testBuffers(left: unknown, right: unknown): false | undefined {
  if (left === right || !mayHavePrivateFields(left) || !mayHavePrivateFields(right))
    return undefined
  // A matcher's own private fields are not the value's.
  if ('asymmetricMatch' in left || 'asymmetricMatch' in right) return undefined
  const [ours = [], theirs = []] = [left, right].map((each) =>
    each instanceof BufferView ? [each] : hiddenBuffers(each),
  )
  const haveSame = (key: keyof BufferView): boolean =>
    ours.every((buffer, index) => buffer[key] === theirs[index]?.[key])
  if (ours.length !== theirs.length || !haveSame('dtype') || !haveSame('length')) return false
  if (haveSame('contents')) return undefined
  if (isAssumingContents()) return false
  throw refusal('This matcher')
}

/** What `compare` gives, provided that it gives the same whatever the buffers hold. */
function decide<T>(what: string, compare: () => T): T {
  const { result, hasMetBuffer } = assumingContents(false, compare)
  if (!hasMetBuffer || Boolean(result) === Boolean(assumingContents(true, compare).result))
    return result
  throw refusal(what)
}

/** So that the code frame shows the test's line. */
function withoutOwnFrames(error: unknown): unknown {
  if (error instanceof Error && error.stack)
    error.stack = error.stack.replace(
      /\n +at .*\/rank\/comm\/(matchers\/equality|buffers\/contents)\..*/g,
      '',
    )
  return error
}

function guardMatcher({ Assertion, util }: Assertions['chai'], name: string): void {
  const original = Reflect.get(Assertion.prototype, name) as (...values: unknown[]) => unknown
  function guarded(this: Vitest.Assertion, ...values: unknown[]): unknown {
    const isSoft: unknown = util.flag(this, 'soft')
    let returned: unknown
    let failure: { error: unknown } | undefined
    util.flag(this, 'soft', false)
    try {
      failure = decide(`${name}()`, () => {
        try {
          returned = original.apply(this, values)
          return undefined
        } catch (error) {
          return { error }
        }
      })
    } catch (error) {
      failure = { error }
    }
    util.flag(this, 'soft', isSoft)
    if (!failure) return isSoft ? this : returned
    const error = withoutOwnFrames(failure.error)
    if (!isSoft) throw error
    // Vitest records what a soft matcher throws.
    return Reflect.apply(Reflect.get(Assertion.prototype, 'toSatisfy') as () => unknown, this, [
      () => {
        throw error
      },
    ])
  }
  Reflect.set(Assertion.prototype, name, guarded)
}

export function guardEquality({ chai, expect }: Assertions): void {
  expect.addEqualityTesters([testBuffers])
  for (const name of Object.getOwnPropertyNames(chai.Assertion.prototype))
    if (DEEP_MATCHERS.test(name)) guardMatcher(chai, name)

  const isEqual = (chai.config.deepEqual ?? chai.util.eql) as (...values: unknown[]) => boolean
  chai.config.deepEqual = (left, right) => {
    try {
      return decide('Deep equality', () => isEqual(left, right, { comparator: testBuffers }))
    } catch (error) {
      throw withoutOwnFrames(error)
    }
  }

  expect.addSnapshotSerializer({
    test: (value: unknown) =>
      value instanceof BufferView ||
      (mayHavePrivateFields(value) && !('toJSON' in value) && hiddenBuffers(value).length > 0),
    serialize() {
      const error = new TypeError(
        'A snapshot cannot hold a DeviceBuffer, since reading one is asynchronous. Take it of await buffer.toArray().',
      )
      throw pointAt(error, captureCallSite())
    },
  })
}
