import { execFileSync } from 'node:child_process'
import { join } from 'node:path'
import fc from 'fast-check'
import { expect, test } from 'vitest'
import { readReport } from '../../../../src/engine/report/read.ts'
import {
  namePattern,
  quoteWord,
  reproduceCommand,
} from '../../../../src/engine/report/reproduce.ts'
import { repository } from '../../../support/native.ts'

const awkward = fc.string({
  unit: fc.constantFrom(...Array.from('\'"`$\\!*?()[]{}|&;<>~#= \n\t\r\u001b\u0085aé😀')),
})

test('any word reaches a program unchanged through bash, on one line', () => {
  const words = fc.sample(awkward, { seed: 1, numRuns: 500 })
  const line = words.map(quoteWord).join(' ')
  expect(line).not.toMatch(/\p{Cc}/u)
  expect(
    execFileSync('bash', ['-c', `printf '%s\\0' ${line}`], { encoding: 'utf8' }).split('\0'),
  ).toEqual([...words, ''])
})

test('a pattern matches its own test, as either Vitest joins names, and no longer name', () => {
  fc.assert(
    fc.property(awkward, awkward, (suite, name) => {
      const pattern = new RegExp(namePattern({ name: `s${suite}s > t${name}`, isTest: true }))
      const names = [`s${suite}s t${name}`, `s${suite}s > t${name}`, `s${suite}s t${name}x`]
      expect(names.map((each) => pattern.test(each))).toEqual([true, true, false])
    }),
    { seed: 2 },
  )
})

test('a command names the library only if every rank loaded it', () => {
  const { worlds, tests } = readReport(join(repository, 'test/browser/stored/typescript.json'))
  const [first, second] = worlds[0].ranks
  const commandFor = (ranks) =>
    reproduceCommand({ ...worlds[0], ranks }, tests[0], { isFromConfig: () => false })
  expect(commandFor([first, first])).toContain(`VITEST_NCCL_LIBRARY=${first.library.path}`)
  expect(commandFor([first, second])).not.toContain('VITEST_NCCL_LIBRARY')
})
