import { readdirSync, readFileSync } from 'node:fs'
import { dirname, join } from 'node:path'
import { expect, test } from 'vitest'
import { repository } from '../support/native.ts'

const sources = new Map(
  ['src', 'fixtures']
    .flatMap((top) =>
      readdirSync(join(repository, top), { recursive: true }).map((name) => `${top}/${name}`),
    )
    .filter((file) => file.endsWith('.ts'))
    .map((file) => [file, readFileSync(join(repository, file), 'utf8')]),
)

/** A file by its path in the repository, and a package by its name. */
function findImports(file, pattern) {
  return Array.from(sources.get(file)?.matchAll(pattern) ?? [], ([, target]) =>
    target.startsWith('.') ? join(dirname(file), target) : target,
  )
}

const ANY_IMPORT = /(?:from |import\()'([^']*)'/g
const IS_VITEST = /^(@?vitest|vite)($|\/)/

/** Each source file's imports of other source files, of types too. */
const importsOf = new Map(
  [...sources.keys()].map((file) => [
    file,
    findImports(file, ANY_IMPORT).filter((each) => sources.has(each)),
  ]),
)

test.for([
  ['src/shared/', ['src/shared/']],
  ['src/engine/', ['src/shared/', 'src/engine/']],
  ['src/rank/', ['src/shared/', 'src/rank/']],
  ...['typescript', 'pytest', 'program'].map((name) => [
    `src/drivers/${name}/`,
    [
      'src/shared/',
      'src/engine/',
      `src/drivers/${name}/`,
      ...(name === 'program' ? [] : ['src/drivers/program/']),
    ],
  ]),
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

test.for(['src/engine/', 'src/drivers/pytest/', 'src/drivers/program/', 'src/frontends/pytest/'])(
  '%s imports nothing from Vitest, not even a type',
  (folder) => {
    const files = [...sources.keys()].filter((file) => file.startsWith(folder))
    expect(files.length).toBeGreaterThan(0)
    expect(
      files.filter((file) => findImports(file, ANY_IMPORT).some((each) => IS_VITEST.test(each))),
    ).toEqual([])
  },
)

test.for(['cli/main.ts', 'cli/pytest.ts', 'cli/launch.ts', 'pytest/main.ts'])(
  '%s loads neither Vitest nor Vite',
  (entry) => {
    const loaded = new Set([`src/frontends/${entry}`])
    for (const file of loaded)
      for (const target of findImports(file, /^(?:im|ex)port (?!type )[^']*from '([^']*)'/gm))
        loaded.add(target)
    expect(loaded.size).toBeGreaterThan(1)
    expect([...loaded].filter((each) => IS_VITEST.test(each))).toEqual([])
  },
)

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
