// A structured clone drops much in silence, and values that differ would then arrive equal.

import { isDeepStrictEqual, types } from 'node:util'
import { BufferView } from '../buffers/buffer.ts'
import { privateFieldsOf } from '../private-fields.ts'

/** The only names that a cloned error keeps. */
const STANDARD_ERROR = /^(Eval|Range|Reference|Syntax|Type|URI)?Error$/

export interface CopyRules {
  /** What travels in a buffer's place. */
  onBuffer(buffer: BufferView, path: string): unknown
  /** Hears what each getter of a class gives, since the copy has no such property. */
  onGetter?(copy: object, name: string, result: unknown): void
}

export function cannotSend(path: string, reason: string, cure: string): TypeError {
  return new TypeError(
    `The value cannot be sent to other ranks: ${path || 'it'} ${reason}. ${cure}`,
  )
}

function pathTo(path: string, key: string): string {
  if (/^[A-Za-z_$][\w$]*$/.test(key)) return path ? `${path}.${key}` : key
  return `${path}[${/^\d+$/.test(key) ? key : JSON.stringify(key)}]`
}

/** What it inherits from classes other than the language's own. */
function inheritedBy(value: object): [string, PropertyDescriptor][] {
  const prototype = Object.getPrototypeOf(value) as object | null
  if (!prototype) return []
  const own = Object.getOwnPropertyDescriptors(prototype) as Record<string, PropertyDescriptor>
  const maker: unknown = Object.hasOwn(own, 'constructor') && own['constructor' as string]?.value
  const isBuiltIn = /\[native code\]\s*\}$/.test(String(maker))
  return isBuiltIn ? [] : [...Object.entries(own), ...inheritedBy(prototype)]
}

function read(object: object, name: string): unknown {
  try {
    return Reflect.get(object, name)
  } catch {
    return undefined
  }
}

/** V8 clones these by their built-in state alone. */
function isClonedWhole(value: object): boolean {
  const { isDate, isRegExp, isAnyArrayBuffer, isBoxedPrimitive, isNativeError } = types
  return [isDate, isRegExp, isAnyArrayBuffer, isBoxedPrimitive, isNativeError].some((is) =>
    is(value),
  )
}

/** What of this object's own state a clone would lose, if anything. */
function findLoss(value: object): string | undefined {
  const [field] = privateFieldsOf(value)
  if (field) return `private field ${field[0]}`
  if (types.isTypedArray(value))
    // Listing its keys would list every element.
    return isDeepStrictEqual(value, value.subarray()) ? undefined : 'added properties'
  if (types.isStringObject(value)) return undefined
  const isWhole = isClonedWhole(value)
  if (types.isNativeError(value) && !STANDARD_ERROR.test(value.name)) return 'name'
  for (const key of Reflect.ownKeys(value)) {
    const isListed = Object.prototype.propertyIsEnumerable.call(value, key)
    if (isListed && typeof key === 'string' && !isWhole && !isCollection(value)) continue
    const isBuiltIn =
      isWhole || key === Symbol.toStringTag || (key === 'length' && Array.isArray(value))
    if (isListed || !(isBuiltIn || typeof Reflect.get(value, key) === 'function'))
      return `property ${String(key)}`
  }
  return isWhole || isCollection(value) || Array.isArray(value) ? undefined : findClassLoss(value)
}

function isCollection(value: object): boolean {
  return types.isMap(value) || types.isSet(value) || types.isDataView(value)
}

function findClassLoss(value: object): string | undefined {
  const prototype = Object.getPrototypeOf(value) as object | null
  if (!prototype || prototype === Object.prototype) return undefined
  const inherited = inheritedBy(value)
  const isPlain = inherited.length === 0 && !Object.getPrototypeOf(prototype)
  if (!isPlain && Object.keys(value).length === 0) return 'state'
  // A getter that only computes from the properties gives the same on a copy of them.
  const twin = Object.create(prototype, Object.getOwnPropertyDescriptors(value)) as object
  const lost = inherited.find(([name, descriptor]) => {
    if (Object.hasOwn(value, name)) return false
    if (descriptor.get) return !isDeepStrictEqual(read(value, name), read(twin, name))
    return descriptor.enumerable && typeof descriptor.value !== 'function'
  })
  return lost && `inherited property ${lost[0]}`
}

/** A copy of which a structured clone loses nothing. Throws if there can be none. */
export function copyPlainData(root: unknown, rules: CopyRules): unknown {
  const copies = new Map<object, unknown>()

  function copy(value: unknown, path: string): unknown {
    // V8 refuses functions, symbols and proxies by itself.
    if (typeof value !== 'object' || value === null || types.isProxy(value)) return value
    if (value instanceof BufferView) return rules.onBuffer(value, path)
    if (copies.has(value)) return copies.get(value)
    const loss = findLoss(value)
    if (loss) {
      const kind = (value.constructor as { name?: string } | undefined)?.name || 'Object'
      throw cannotSend(
        path,
        `(${kind}) would lose its ${loss}`,
        'Put what matters in plain data, and send that.',
      )
    }
    if (ArrayBuffer.isView(value) || isClonedWhole(value)) {
      copies.set(value, value)
      if (types.isNativeError(value)) copy(value.cause, pathTo(path, 'cause'))
      return value
    }
    if (types.isMap(value)) {
      const map = new Map<unknown, unknown>()
      copies.set(value, map)
      for (const [key, entry] of value) {
        const name = typeof key === 'string' || typeof key === 'number' ? key : map.size
        map.set(
          copy(key, `${pathTo(path, 'keys')}()[${map.size}]`),
          copy(entry, `${pathTo(path, 'get')}(${JSON.stringify(name)})`),
        )
      }
      return map
    }
    if (types.isSet(value)) {
      const set = new Set<unknown>()
      copies.set(value, set)
      for (const member of value) set.add(copy(member, `${path}[${set.size}]`))
      return set
    }
    // Without a prototype, a key named __proto__ is like any other.
    const object = (Array.isArray(value) ? Array(value.length) : Object.create(null)) as Record<
      string,
      unknown
    >
    copies.set(value, object)
    for (const [key, entry] of Object.entries(value))
      object[key] = typeof entry === 'object' ? copy(entry, pathTo(path, key)) : entry
    if (rules.onGetter && Object.getPrototypeOf(value) !== Object.prototype)
      for (const [name, descriptor] of inheritedBy(value))
        if (descriptor.get) rules.onGetter(object, name, read(value, name))
    return object
  }

  return copy(root, '')
}
