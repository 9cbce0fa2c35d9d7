import { parseXml, XmlElement } from '@rgrove/parse-xml'
import type { JunitCase } from '../protocol/programs.ts'
import { groupBy } from '../ranks.ts'
import { firstLine } from '../text.ts'

const LONGEST_DETAIL = 8192
const WORST_FIRST: JunitCase['state'][] = ['fail', 'skip', 'pass']

function childrenOf(element: XmlElement, ...names: string[]): XmlElement[] {
  return element.children
    .filter((child) => child instanceof XmlElement)
    .filter(({ name }) => names.includes(name))
}

function readCase(element: XmlElement, suite: string): JunitCase {
  const { name = '', classname, time, status, result } = element.attributes
  const [failure] = childrenOf(element, 'failure', 'error')
  const [skip] = childrenOf(element, 'skipped')
  // GoogleTest marks a disabled test by attributes alone.
  const isSkipped =
    skip !== undefined || status === 'notrun' || result === 'skipped' || result === 'suppressed'
  const reason = failure ?? skip
  return {
    suite: classname || suite,
    name,
    state: failure ? 'fail' : isSkipped ? 'skip' : 'pass',
    durationMs: Math.round(Number(time) * 1000) || 0,
    message: (reason?.attributes.message ?? firstLine(reason?.text.trim() ?? '')).slice(
      0,
      LONGEST_DETAIL,
    ),
    detail: failure?.text.trim().slice(-LONGEST_DETAIL) ?? '',
  }
}

function casesIn(element: XmlElement): JunitCase[] {
  return childrenOf(element, 'testsuite', 'testsuites', 'testcase').flatMap((child) =>
    child.name === 'testcase' ? readCase(child, element.attributes.name ?? '') : casesIn(child),
  )
}

/** The cases of a JUnit file. Throws if it is not one. */
export function parseJunit(xml: string): JunitCase[] {
  // Frameworks copy what tests print into the file, colour codes and all, which XML forbids.
  const { root } = parseXml(xml.replace(/[^\P{Cc}\t\n\r]|^\ufeff/gu, ''), {
    ignoreUndefinedEntities: true,
  })
  if (root?.name !== 'testsuites' && root?.name !== 'testsuite')
    throw new Error(`its root is <${root?.name}>, and not <testsuites> or <testsuite>`)
  // pytest leaves a nameless case where it was interrupted, and a second one for an error in teardown.
  const named = casesIn(root).filter(({ name }) => name !== '')
  return groupBy(named, ({ suite, name }) => `${suite}\0${name}`).map(
    (entries) =>
      entries.sort(
        (left, right) => WORST_FIRST.indexOf(left.state) - WORST_FIRST.indexOf(right.state),
      )[0],
  )
}
