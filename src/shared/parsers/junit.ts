import { parseXml, XmlElement } from '@rgrove/parse-xml'
import type { JunitCase } from '../protocol/programs.ts'
import { firstLine } from '../text.ts'
import { readTextFile } from '../text-file.ts'

const LONGEST_DETAIL = 8192
export const OUTSIDE_CASES = '(outside its cases)'

/** Values of `status` and `result`. Any other is no evidence of a pass, and fails the case. */
const PASSED = /^(|run|completed|pass(ed)?|success(ful)?|ok)$/i
const SKIPPED = /^(notrun|disabled|suppressed|skip(ped)?|ignored|pending)$/i
/** CTest counts these as failures, and writes them as skips. */
const CTEST_COULD_NOT_RUN =
  /^(Unable to find executable|Required Files Missing|Fixture dependency failed|Missing Configuration|Insufficient resources|Failed to (start|change working directory))/

type Outcome = Pick<JunitCase, 'state' | 'message' | 'detail'>

function childrenOf(element: XmlElement, ...names: string[]): XmlElement[] {
  return element.children
    .filter((child) => child instanceof XmlElement)
    .filter(({ name }) => names.includes(name))
}

function messageIn(reason: XmlElement | undefined): string {
  // Catch2's text starts with a heading.
  const text = reason?.text.trim().replace(/^(FAILED:|SKIPPED)\s+/, '') ?? ''
  return reason?.attributes.message || firstLine(text)
}

function readOutcome(element: XmlElement): Outcome {
  const { status = '', result = '' } = element.attributes
  const marks = [status.trim(), result.trim()]
  const [failure] = childrenOf(element, 'failure', 'error')
  const [skip] = childrenOf(element, 'skipped')
  const output = childrenOf(element, 'system-out', 'system-err')
    .map(({ text }) => text)
    .join('\n')
    .trim()
  const lastLine = output.slice(output.lastIndexOf('\n') + 1)

  // Catch2 writes both elements for a failure that the test allows.
  if (failure && !messageIn(skip).includes('tagged with !mayfail')) {
    const text = failure.text.trim()
    // CTest says at most "Failed" or "Timeout", and leaves the reason in the output.
    const isTerse = !text && (status === 'fail' || !messageIn(failure))
    const message = [messageIn(failure), isTerse && lastLine].filter(Boolean).join(': ')
    return { state: 'fail', message, detail: text || output }
  }
  if (status === 'notrun' && CTEST_COULD_NOT_RUN.test(messageIn(skip)))
    return { state: 'fail', message: lastLine || messageIn(skip), detail: output }
  const bad = marks.find((mark) => !PASSED.test(mark) && !SKIPPED.test(mark))
  if (bad && (!skip || /^(fail|error)/i.test(bad)))
    return { state: 'fail', message: lastLine || `Its status is "${bad}".`, detail: output }
  const off = marks.find((mark) => SKIPPED.test(mark))
  if (skip || off) return { state: 'skip', message: messageIn(skip) || (off ?? ''), detail: '' }
  return { state: 'pass', message: '', detail: '' }
}

function caseOf(suite: string, name: string, outcome: Outcome, seconds?: string): JunitCase {
  const durationMs = Math.round(Number(seconds) * 1000)
  return {
    suite,
    name,
    state: outcome.state,
    durationMs: Number.isSafeInteger(durationMs) && durationMs > 0 ? durationMs : 0,
    message: outcome.message.slice(0, LONGEST_DETAIL),
    detail: outcome.detail.slice(-LONGEST_DETAIL),
  }
}

/** `path` has the names of the suites around it. */
function readCase(element: XmlElement, path: string[]): JunitCase[] {
  const { name, classname, time } = element.attributes
  const outcome = readOutcome(element)
  // pytest leaves a nameless case where it was interrupted, and GoogleTest one for a failed teardown.
  if (!name && outcome.state !== 'fail') return []
  const names = classname && classname !== path.at(-1) ? [...path, classname] : path
  const suite = (path.length > 1 ? names : names.slice(-1)).join(' > ')
  return [caseOf(suite, name || OUTSIDE_CASES, outcome, time)]
}

/** A suite can fail with no case to show for it. */
function readOwnFailure(suite: XmlElement, cases: JunitCase[]): Outcome | undefined {
  if (childrenOf(suite, 'failure', 'error').length > 0) return readOutcome(suite)
  const counter = ['failures', 'errors'].find((name) => Number(suite.attributes[name]) > 0)
  if (!counter || cases.some(({ state }) => state === 'fail')) return undefined
  const message = `<${suite.name}> has ${counter}="${suite.attributes[counter]}", and no failed case.`
  return { state: 'fail', message, detail: '' }
}

function readSuite(suite: XmlElement, outer: string[]): JunitCase[] {
  const { name } = suite.attributes
  const path = suite.name === 'testsuite' && name ? [...outer, name] : outer
  const cases = childrenOf(suite, 'testsuite', 'testsuites', 'testcase').flatMap((child) =>
    child.name === 'testcase' ? readCase(child, path) : readSuite(child, path),
  )
  const failure = readOwnFailure(suite, cases)
  return failure ? [...cases, caseOf(path.join(' > '), OUTSIDE_CASES, failure)] : cases
}

/** pytest writes a failed case a second time if its teardown fails too. */
function dropSecondFailures(cases: JunitCase[]): JunitCase[] {
  const failed = new Set<string>()
  return cases.filter(({ suite, name, state, message }) => {
    const key = JSON.stringify([suite, name])
    if (failed.has(key) && message.startsWith('failed on teardown')) return false
    if (state === 'fail') failed.add(key)
    return true
  })
}

/** Frameworks copy what tests print into the file, colour codes and all, which XML forbids. */
function dropForbiddenCharacters(xml: string): string {
  return xml
    .replace(/(\p{Cc}|&#0*27;|&#x0*1b;)\[[\d;]*m/giu, (code) => (/^\s/.test(code) ? code : ''))
    .replace(/&#(x[\da-f]+|\d+);/gi, (reference, digits: string) => {
      const code = Number(`0${digits}`)
      const isControl = code < 0x20 && ![0x9, 0xa, 0xd].includes(code)
      return isControl || code === 0xfffe || code === 0xffff ? '' : reference
    })
    .replace(/[^\P{Cc}\t\n\r]|[\ufffe\uffff]|^\ufeff/gu, '')
}

/** The cases of a JUnit file, in its order. A name may repeat. Throws if it is not such a file. */
export function parseJunit(xml: string): JunitCase[] {
  if (xml.trim() === '') throw new Error('it is empty')
  const { root } = parseXml(dropForbiddenCharacters(xml).trimStart(), {
    ignoreUndefinedEntities: true,
  })
  if (root?.name !== 'testsuites' && root?.name !== 'testsuite')
    throw new Error(`its root is <${root?.name}>, and not <testsuites> or <testsuite>`)
  return dropSecondFailures(readSuite(root, []))
}

function readXmlFile(path: string): string {
  const xml = readTextFile(path)
  const encoding = /^\s*<\?xml[^>]*\sencoding\s*=\s*["']([^"']+)/.exec(xml)?.[1]
  // A declaration that could be read so far is in no other form of Unicode, whatever it says.
  if (!encoding || /^utf/i.test(encoding)) return xml
  try {
    return readTextFile(path, encoding)
  } catch (error) {
    throw new Error(`its encoding ${encoding} is not supported. Write it as UTF-8.`, {
      cause: error,
    })
  }
}

export function readJunitFile(path: string): JunitCase[] {
  return parseJunit(readXmlFile(path))
}
