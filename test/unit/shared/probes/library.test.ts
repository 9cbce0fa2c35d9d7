import { expect, onTestFinished, test } from 'vitest'
import { libraryPlaces } from '../../../../src/shared/probes/library.ts'
import { Project, removeProjects } from '../../../support/project.ts'

test('the search goes NCCL_HOME, Python, conda, system, and an explicit path has no fallback', () => {
  onTestFinished(removeProjects)
  const files = [
    'home/lib/libnccl.so.2',
    'venv/lib/python3.12/site-packages/nvidia/nccl/lib/libnccl.so.2',
    'conda/lib/libnccl.so',
  ]
  const tree = files.reduce((project, file) => project.write(file, ''), new Project())
  const env = {
    NCCL_HOME: tree.path('home'),
    VIRTUAL_ENV: tree.path('venv'),
    CONDA_PREFIX: tree.path('conda'),
  }
  const found = (explicit) => libraryPlaces(explicit, env).flatMap((place) => place.files)
  expect(found(undefined)).toEqual([...files.map((file) => tree.path(file)), 'libnccl.so.2'])
  expect([found(tree.path('conda')), found(tree.path(files[0])), found('/nowhere')]).toEqual([
    [tree.path(files[2])],
    [tree.path(files[0])],
    [],
  ])
})
