import { expect, onTestFinished, test } from 'vitest'
import { binariesIn, packagedFolder } from '../../../../src/shared/addon/binaries.ts'
import { ProcessTree } from '../../../../src/shared/process/process-tree.ts'
import { buildLibrary } from '../../../support/native.ts'

test('the reaper notices a process that ends just after it has looked', async () => {
  const tree = new ProcessTree(
    {
      reaper: binariesIn(packagedFolder()).reaper,
      command: ['/bin/sh', '-c', 'exit 3'],
      env: { LD_PRELOAD: buildLibrary('late-exit.cc', 'liblate-exit.so') },
      hasTerminal: false,
      program: { cwd: '/', preload: [] },
    },
    { onMessage: () => {}, onLines: () => {} },
  )
  onTestFinished(() => tree.kill())
  expect(await tree.ended).toEqual({ how: 'exit', status: 3 })
})
