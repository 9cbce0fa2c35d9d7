import { existsSync, readdirSync, readFileSync } from 'node:fs'
import { dirname, join } from 'node:path'
import { expect, test } from 'vitest'
import { FIELDS, PYTEST_FIELDS } from '../../src/shared/options/fields.ts'
import { repository } from '../support/native.ts'

const PAGES = [
  'README.md',
  'CHANGELOG.md',
  ...readdirSync(join(repository, 'docs')).flatMap((name) =>
    name.endsWith('.md') ? `docs/${name}` : [],
  ),
]
const read = (page) => readFileSync(join(repository, page), 'utf8')

function listAnchors(page) {
  return Array.from(read(page).matchAll(/^#+ (.*)/gm), ([, title]) =>
    title
      .toLowerCase()
      .replace(/[^\w -]/g, '')
      .replaceAll(' ', '-'),
  )
}

test.for(PAGES)('every link in %s leads somewhere', (page) => {
  const broken = [...read(page).matchAll(/\]\(([^)#]*)(?:#([^)]*))?\)/g)].filter(
    ([, path, anchor]) => {
      const target = path ? join(dirname(page), path) : page
      return (
        !existsSync(join(repository, target)) || (anchor && !listAnchors(target).includes(anchor))
      )
    },
  )
  expect(broken.map(([link]) => link)).toEqual([])
})

test('the page of options has every option', () => {
  const names = [
    ...Object.keys(FIELDS).filter((name) => name !== 'pytest'),
    ...Object.keys(PYTEST_FIELDS).map((name) => `pytest.${name}`),
  ]
  expect(names.filter((name) => !read('docs/options.md').includes(`\`${name}\``))).toEqual([])
})
