import { expect, test } from 'vitest'
import { splitSelectors } from '../../../../src/shared/pytest/selectors.ts'

test.for([
  [['-m', 'not slow', '-k', 'a or b'], ['-m=not slow', '-k=a or b'], []],
  [['-mslow', '-k=ring', '-m', ''], ['-m=slow', '-k=ring', '-m='], []],
  [
    ['--ignore', 'a', '--ignore-glob=b*', '--deselect', 'c::d'],
    ['--ignore=a', '--ignore-glob=b*', '--deselect=c::d'],
    [],
  ],
  [['-p', 'plugin', '-m', 'a', '--ignore-all'], ['-m=a'], ['-p', 'plugin', '--ignore-all']],
  [['-k', '-pplugin', '-m', '@file'], ['-k=-pplugin', '-m=@file'], []],
  [['-k'], [], ['-k']],
])('%j has the selectors %j', ([args, selectors, others]) => {
  expect(splitSelectors(args)).toEqual({ selectors, others })
})
