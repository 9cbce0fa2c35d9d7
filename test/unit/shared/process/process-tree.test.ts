import { expect, onTestFinished, test } from 'vitest'
import { binariesIn, packagedFolder } from '../../../../src/shared/addon/binaries.ts'
import { ProcessTree } from '../../../../src/shared/process/process-tree.ts'
import { buildLibrary, buildProgram } from '../../../support/native.ts'

function start(command, env = {}) {
  const tree = new ProcessTree(
    {
      reaper: binariesIn(packagedFolder()).reaper,
      command,
      env,
      hasTerminal: false,
      program: { cwd: '/', preload: [] },
    },
    { onMessage: () => {}, onLines: () => {} },
  )
  onTestFinished(() => tree.kill())
  return tree
}

test('the reaper notices a process that ends just after it has looked', async () => {
  const env = { LD_PRELOAD: buildLibrary('late-exit.cc', 'liblate-exit.so') }
  expect(await start(['/bin/sh', '-c', 'exit 3'], env).ended).toEqual({ how: 'exit', status: 3 })
})

test.for([
  [[], { how: 'exit', status: 7 }],
  [['killed'], { how: 'signal', signal: 'SIGKILL' }],
])('a slow death is known at once, and is not taken for our kill: %j', async ([args, ending]) => {
  const tree = start([buildProgram('slow-death.cc', 'slow-death'), ...args])
  expect(await tree.ending).toEqual(ending)
  tree.kill()
  expect(await tree.ended).toEqual(ending)
})
