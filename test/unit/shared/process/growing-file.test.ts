import { appendFileSync, mkdtempSync, rmSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { expect, onTestFinished, test } from 'vitest'
import { GrowingFile } from '../../../../src/shared/process/growing-file.ts'

function follow() {
  const folder = mkdtempSync(join(tmpdir(), 'growing-'))
  const log = new GrowingFile(join(folder, 'log'))
  onTestFinished(() => {
    log.close()
    rmSync(folder, { recursive: true })
  })
  return [log, (bytes, flag = 'a') => appendFileSync(join(folder, 'log'), bytes, { flag })]
}

test('a character across a 64 KiB boundary stays whole', () => {
  const [log, append] = follow()
  const line = `${'x'.repeat(2 ** 16 - 1)}é\n`
  append(line)
  expect(log.readNew()).toBe(line)
})

test('a line, and a character, are held back until the writer ends them', () => {
  const [log, append] = follow()
  expect(log.readNew()).toBe('')
  const bytes = Buffer.from('one\n€\n')
  append(bytes.subarray(0, 5))
  expect(log.readNew()).toBe('one\n')
  append(bytes.subarray(5))
  expect([log.readNew(), log.readNew()]).toEqual(['€\n', ''])
})

test.for(['new\n', 'new, and longer than before\n'])(
  'a file that is emptied is read anew: %j',
  (text) => {
    const [log, write] = follow()
    write('the old line\n')
    log.readNew()
    log.rewindIfEmptied()
    expect(log.readNew()).toBe('')
    write(text, 'w')
    log.rewindIfEmptied()
    expect(log.readNew()).toBe(text)
  },
)
