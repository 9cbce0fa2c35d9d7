import { mkdtempSync, rmSync, writeFileSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { describe, expect, onTestFinished, test } from 'vitest'
import { mergeCases } from '../../../../src/engine/verdicts/program-cases.ts'
import { parseJunit, readJunitFile } from '../../../../src/shared/parsers/junit.ts'

const brief = (cases) => cases.map(({ name, state, message }) => [name, state, message])
const captured = (name) => readJunitFile(join(import.meta.dirname, 'captured', name))
const suite = (inside, attributes = '') => `<testsuite name="s" ${attributes}>${inside}</testsuite>`
const has = (text) => expect.stringContaining(text)

function readBytes(bytes) {
  const folder = mkdtempSync(join(tmpdir(), 'junit-'))
  onTestFinished(() => rmSync(folder, { recursive: true }))
  writeFileSync(join(folder, 'file'), bytes)
  return readJunitFile(join(folder, 'file'))
}

describe('the file that was written by', () => {
  test('pytest', () => {
    expect(brief(captured('pytest-9.1.1.xml'))).toEqual([
      ['test_passes', 'pass', ''],
      ['test_fails', 'fail', has('AssertionError: größe')],
      ['test_skips', 'skip', 'no GPU'],
      ['test_xfails', 'skip', 'known'],
      ['test_setup', 'fail', has('no setup')],
      ['test_teardown', 'fail', has('no teardown')],
      ['test_both', 'fail', has('AssertionError: first')],
    ])
  })

  test('GoogleTest', () => {
    expect(brief(captured('googletest-1.18.0.xml'))).toEqual([
      ['Passes', 'pass', ''],
      ['Fails', 'fail', has('Expected equality')],
      ['Skips', 'skip', has('no GPU')],
      ['DISABLED_Off', 'skip', 'notrun'],
      ['Passes', 'pass', ''],
      ['(outside its cases)', 'fail', has('no teardown')],
      ['(outside its cases)', 'fail', has('leak')],
    ])
  })

  test('CTest', () => {
    const cases = captured('ctest-3.25.1.xml')
    expect(brief(cases)).toEqual([
      ['passes', 'pass', ''],
      ['fails', 'fail', 'sum is 3, not 4'],
      ['disabled', 'skip', 'disabled'],
      ['skips', 'skip', 'SKIP_RETURN_CODE=77'],
      ['skips_by_output', 'skip', 'SKIP_REGULAR_EXPRESSION_MATCHED'],
      ['missing', 'fail', 'Unable to find executable: no-such-program'],
      ['lacks_file', 'fail', 'Unable to find required file: no-such-file'],
      ['needs_fixture', 'fail', 'Failed test dependencies: fails'],
      ['hangs', 'fail', ''],
    ])
    expect(cases[1].detail).toBe('checking\nsum is 3, not 4')
  })

  test('Catch2', () => {
    expect(brief(captured('catch2-3.16.0.xml'))).toEqual([
      ['passes', 'pass', ''],
      ['fails', 'fail', '1 == 2'],
      ['skips', 'skip', 'no GPU'],
      ['throws', 'fail', 'boom'],
      ['may fail', 'skip', has('!mayfail')],
      ['sections', 'pass', ''],
      ['sections/good', 'pass', ''],
      ['sections/bad', 'fail', 'false'],
    ])
  })
})

test.for([
  ['a failed case with no name', suite('<testcase><failure message="why"/></testcase>'), 'why'],
  ['an error on the suite', suite('<testcase name="a"/><error message="why"/>'), 'why'],
  ['a failure on the root', '<testsuites><failure>why</failure></testsuites>', 'why'],
  ['a bare status', suite('<testcase name="a" status="fail"/>'), '"fail"'],
  ['an unknown result', suite('<testcase name="a" status="run" result="lost"/>'), '"lost"'],
  ['a count with no case', suite('<testcase name="a"/>', 'errors="1"'), 'errors="1"'],
])('%s fails', ([, xml, reason]) => {
  expect(parseJunit(xml).filter(({ state }) => state === 'fail')).toMatchObject([
    { message: has(reason) },
  ])
})

test('a name three times on one rank and once on another fails there', () => {
  const reports = [3, 1].map((times, rank) => ({
    rank,
    ending: { how: 'exit', status: 0 },
    cases: parseJunit(suite('<testcase name="a"/>'.repeat(times))),
  }))
  expect(mergeCases(reports).map(({ ranks }) => ranks.map(({ state }) => state))).toEqual([
    ['pass', 'pass'],
    ['pass', 'fail'],
    ['pass', 'fail'],
  ])
})

test('an empty file is refused as such', () => {
  expect(() => parseJunit('\n')).toThrow('it is empty')
})

test('nested suites keep cases of one name apart', () => {
  const inner = suite('<testcase name="a"/><testcase classname="k" name="a"/>')
  const outer = ['x', 'y'].map((name) => `<testsuite name="${name}">${inner}</testsuite>`)
  expect(
    parseJunit(`<testsuites>${outer.join('')}</testsuites>`).map((each) => each.suite),
  ).toEqual(['x > s', 'x > s > k', 'y > s', 'y > s > k'])
})

test.for(['&#27;[31m', '&#x1B;[0m', '\u001b[1;31m', '&#0;', '&#xFFFF;'])('drops %j', (code) => {
  const xml = suite(`<testcase name="a"><failure message="${code}red&#10;&#233;"/></testcase>`)
  expect(parseJunit(xml)[0].message).toBe('red\né')
})

test.for(['Infinity', '1e308', '-1', 'NaN', ''])('time="%s" is no duration', (time) => {
  expect(parseJunit(suite(`<testcase name="a" time="${time}"/>`))[0].durationMs).toBe(0)
})

describe('encodings', () => {
  const declaring = (name) =>
    `<?xml version="1.0" encoding="${name}"?>${suite('<testcase name="größe"/>')}`

  test.for([
    ['Latin-1', Buffer.from(declaring('ISO-8859-1'), 'latin1')],
    ['UTF-16', Buffer.from(`\ufeff${declaring('UTF-16')}`, 'utf16le')],
    ['UTF-8 that says UTF-16', Buffer.from(declaring('UTF-16'))],
    ['a byte-order mark before another declaration', Buffer.from(`\ufeff${declaring('latin1')}`)],
  ])('reads %s', ([, bytes]) => {
    expect(readBytes(bytes)[0].name).toBe('größe')
  })

  test('names one that it cannot read', () => {
    expect(() => readBytes(declaring('EBCDIC'))).toThrow(/EBCDIC.*UTF-8/)
  })
})
