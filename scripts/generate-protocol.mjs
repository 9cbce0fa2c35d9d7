// Writes Python's TypedDicts from the TypeScript types of the protocol. A unit test fails if they are stale.

import { writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { createGenerator } from 'ts-json-schema-generator'

const root = join(import.meta.dirname, '..')
export const STUB = join(root, 'python/_vitest_nccl/protocol.pyi')

const HEADER = `# \`npm run generate\` writes this from src/shared/protocol/python-protocol.ts. Do not edit it.
from typing import Literal, TypedDict

from typing_extensions import NotRequired, TypeAlias
`
const PLAIN = { string: 'str', boolean: 'bool', null: 'None' }

export function generateSchema() {
  const path = join(root, 'src/shared/protocol/python-protocol.ts')
  return createGenerator({ path, skipTypeCheck: true }).createSchema('PythonProtocol')
}

const capitalize = (word) => word[0].toUpperCase() + word.slice(1)

export function generateStub({ definitions }) {
  const declarations = new Map()

  function declareClass(name, { properties, required = [] }) {
    declarations.set(name, '')
    const fields = Object.entries(properties).map(([field, schema]) => {
      const type = typeOf(schema, name + capitalize(field))
      return `    ${field}: ${required.includes(field) ? type : `NotRequired[${type}]`}`
    })
    declarations.set(name, `class ${name}(TypedDict):\n${fields.join('\n')}`)
    return name
  }

  function declare(name) {
    if (declarations.has(name)) return name
    if (definitions[name].properties) return declareClass(name, definitions[name])
    declarations.set(name, '')
    declarations.set(name, `${name}: TypeAlias = ${typeOf(definitions[name], name)}`)
    return name
  }

  /** An object that has no name in TypeScript is called after its `type`, or else `fallback`. */
  function typeOf(schema, fallback) {
    const { $ref, anyOf, type, items, properties, additionalProperties } = schema
    const values = schema.enum ?? ('const' in schema ? [schema.const] : undefined)
    if ($ref) return declare($ref.split('/').at(-1))
    if (anyOf) return anyOf.map((each) => typeOf(each, fallback)).join(' | ')
    if (values)
      return `Literal[${values.map((value) => (value === null ? 'None' : JSON.stringify(value))).join(', ')}]`
    if (Array.isArray(type))
      return type.map((each) => typeOf({ ...schema, type: each }, fallback)).join(' | ')
    if (type === 'array')
      return Array.isArray(items)
        ? `tuple[${items.map((each) => typeOf(each, `${capitalize(items[0].const)}Parameter`)).join(', ')}]`
        : `list[${typeOf(items, fallback)}]`
    // TypeScript has no integers. Only durations have fractions here.
    if (type === 'number') return fallback.endsWith('Ms') ? 'float' : 'int'
    if (type !== 'object') return PLAIN[type] ?? 'object'
    if (!properties) return `dict[str, ${typeOf(additionalProperties, fallback)}]`
    const kind = properties.type?.const
    return declareClass(kind ? `${capitalize(kind)}Event` : fallback, schema)
  }

  // Python's code never holds a whole record of the event file, which the library probe writes too.
  const { eventLine: _, ...used } = definitions.PythonProtocol.properties
  for (const [name, schema] of Object.entries(used)) typeOf(schema, capitalize(name))
  return `${HEADER}\n${[...declarations.values()].join('\n\n')}\n`
}

if (process.argv[1] === import.meta.filename) writeFileSync(STUB, generateStub(generateSchema()))
