import { readdirSync, readFileSync } from 'node:fs'
import { dirname, join } from 'node:path'
import { expect, test } from 'vitest'
import { repository } from '../support/native.ts'

/** Each source file's imports, of types too. */
const importsOf = new Map(
  ['src', 'fixtures']
    .flatMap((top) =>
      readdirSync(join(repository, top), { recursive: true }).map((name) => `${top}/${name}`),
    )
    .filter((file) => file.endsWith('.ts'))
    .map((file) => [
      file,
      Array.from(
        readFileSync(join(repository, file), 'utf8').matchAll(/(?:from |import\()'(\.[^']*)'/g),
        ([, target]) => join(dirname(file), target),
      ),
    ]),
)

test.for([
  ['src/shared/', ['src/shared/']],
  ['src/engine/', ['src/shared/', 'src/engine/']],
  ['src/drivers/', ['src/shared/', 'src/engine/', 'src/drivers/']],
  ['src/rank/', ['src/shared/', 'src/rank/']],
  ['src/frontends/', ['src/shared/', 'src/engine/', 'src/drivers/', 'src/frontends/']],
  ['src/index.ts', ['src/shared/', 'src/engine/', 'src/frontends/vitest/']],
  ['fixtures/', ['src/shared/', 'src/rank/', 'fixtures/']],
])('%s imports only from %j', ([folder, allowed]) => {
  const imports = [...importsOf]
    .filter(([file]) => file.startsWith(folder))
    .flatMap(([file, targets]) => targets.map((target) => [file, target]))
  expect(imports.length).toBeGreaterThan(0)
  expect(imports.filter(([, target]) => !allowed.some((each) => target.startsWith(each)))).toEqual(
    [],
  )
})

test('no file imports itself through others', () => {
  const cleared = new Set()
  const circles = []
  const visit = (file, path) => {
    if (path.includes(file)) circles.push([...path.slice(path.indexOf(file)), file].join(' > '))
    else if (!cleared.has(file)) {
      for (const target of importsOf.get(file)) visit(target, [...path, file])
      cleared.add(file)
    }
  }
  for (const file of importsOf.keys()) visit(file, [])
  expect(circles).toEqual([])
})
