import { readFileSync } from 'node:fs'
import { join } from 'node:path'
import { createGenerator } from 'ts-json-schema-generator'
import { expect, test } from 'vitest'
import { readReport } from '../../../../src/engine/report/read.ts'
import { repository } from '../../../support/native.ts'

/** A line for each thing that a schema allows at each path, however the schema is factored. */
function flatten(root) {
  const lines = new Set()
  const visit = (node, path) => {
    if (node.$ref)
      return visit(root.definitions[decodeURIComponent(node.$ref.split('/').at(-1))], path)
    for (const part of [...(node.anyOf ?? []), ...(node.allOf ?? [])]) visit(part, path)
    const values = node.enum ?? ('const' in node ? [node.const] : undefined)
    // TypeScript has no integers, and the generator folds `true | false` into `boolean`.
    const kinds = values?.map((value) =>
      typeof value === 'boolean' ? 'boolean' : JSON.stringify(value),
    )
    for (const kind of kinds ?? [node.type ?? []].flat())
      lines.add(`${path}: ${kind.replace('integer', 'number')}`)
    for (const name of node.required ?? []) lines.add(`${path}.${name} is required`)
    for (const [name, child] of Object.entries(node.properties ?? {}))
      visit(child, `${path}.${name}`)
    if (node.items) visit(node.items, `${path}[]`)
    if (typeof node.additionalProperties === 'object') visit(node.additionalProperties, `${path}.*`)
  }
  visit(root, 'report')
  return [...lines].sort()
}

test('report.schema.json says what the type Report says', () => {
  const written = JSON.parse(readFileSync(join(repository, 'docs/report.schema.json'), 'utf8'))
  const generated = createGenerator({
    path: join(repository, 'src/engine/report/types.ts'),
    skipTypeCheck: true,
    additionalProperties: true,
  }).createSchema('Report')
  expect(flatten(written)).toContain('report.tests[].ranks[].calls[].site is required')
  expect(flatten(written)).toEqual(flatten(generated))
})

test('a stored report of format 1 opens whole', () => {
  const path = join(import.meta.dirname, 'stored/format-1.json')
  const report = readReport(path)
  expect(report).toEqual(JSON.parse(readFileSync(path, 'utf8')))
  expect(report.tests.filter(({ state }) => state === 'fail').length).toBeGreaterThan(2)
})
