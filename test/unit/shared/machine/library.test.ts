import { execFileSync } from 'node:child_process'
import { expect, onTestFinished, test } from 'vitest'
import { libraryPlaces } from '../../../../src/shared/machine/library.ts'
import { Project, removeProjects } from '../../../support/project.ts'
import { canRun, python } from '../../../support/python.ts'

const WHEEL = 'nvidia/nccl/lib/libnccl.so.2'
const hasPython = canRun('Python', 'site')

function treeOf(files) {
  onTestFinished(removeProjects)
  return files.reduce((project, file) => project.write(file, ''), new Project())
}

const found = (explicit, env) => libraryPlaces(explicit, env).flatMap((place) => place.files)

test.runIf(hasPython)('the search goes NCCL_HOME, Python, conda, system', () => {
  const tree = treeOf(['home/lib/libnccl.so.2', 'conda/lib/libnccl.so'])
  execFileSync(python, ['-m', 'venv', '--without-pip', tree.path('venv')])
  const question = ['-c', 'import site; print(site.getsitepackages()[0], end="")']
  const site = execFileSync(tree.path('venv/bin/python'), question, { encoding: 'utf8' })
  tree.write(`${site.slice(tree.root.length)}/${WHEEL}`, '')
  const env = {
    NCCL_HOME: tree.path('home'),
    VIRTUAL_ENV: tree.path('venv'),
    CONDA_PREFIX: tree.path('conda'),
  }
  expect(found(undefined, env)).toEqual([
    tree.path('home/lib/libnccl.so.2'),
    `${site}/${WHEEL}`,
    tree.path('conda/lib/libnccl.so'),
    'libnccl.so.2',
  ])
})

test.runIf(hasPython)('a wheel is found wherever Python imports from', () => {
  const tree = treeOf([`dist-packages/${WHEEL}`])
  const env = {
    PATH: process.env.PATH,
    VITEST_NCCL_PYTHON: python,
    PYTHONPATH: tree.path('dist-packages'),
  }
  expect(found(undefined, env)[0]).toBe(tree.path(`dist-packages/${WHEEL}`))
})

test('no Python is no error, and an explicit path has no fallback', () => {
  const files = ['conda/lib/libnccl.so', `venv/lib/python3.12/site-packages/${WHEEL}`]
  const tree = treeOf(files)
  const env = { PATH: tree.root }
  expect(found(undefined, env)).toEqual(['libnccl.so.2'])
  expect(['conda', 'venv', files[0], 'nowhere'].map((path) => found(tree.path(path), env))).toEqual(
    [[tree.path(files[0])], [tree.path(files[1])], [tree.path(files[0])], []],
  )
})
