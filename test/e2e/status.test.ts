import { chmodSync } from 'node:fs'
import { join } from 'node:path'
import { expect, test } from 'vitest'
import { repository } from '../support/native.ts'
import { Project } from '../support/project.ts'
import { askOften, testStuckRuns, whenStuck } from '../support/stuck-runs.ts'

const NOBODY = 65_534

function begin(body, env) {
  const project = new Project(undefined, { test: '{ testTimeout: 100_000 }' }).write(
    'a.test.ts',
    `import { existsSync, writeFileSync } from 'node:fs'
    import { setTimeout } from 'node:timers/promises'
    import { describe } from 'vitest'
    import { rank, test } from 'vitest-pool-nccl/fixtures'
    describe('ring', () => test('waits', async ({ world, device }) => {
      if (rank === 1) writeFileSync('pid', String(process.pid))
      ${body}
    }))`,
  )
  return { project, ...project.vitest(['run', '--pool=nccl'], env) }
}

const STUCK = `while (rank === 1 && !existsSync('go')) await setTimeout(10)
  await world.allReduce(device.full(4, 1))`

testStuckRuns({ begin: (env) => begin(STUCK, env), name: 'a.test.ts > ring > waits' })

test('asking 100 times changes no verdict', async () => {
  const busy = `for (let isOver = false; !isOver; ) {
    const sum = await world.allReduce(device.full(4, Number(existsSync('go'))))
    isOver = (await sum.toArray())[0] > 0
  }`
  expect(await askOften(begin(busy))).toMatchObject({ status: 0 })
})

test.runIf(process.getuid() === 0)('another user is refused', async () => {
  const { project, done } = begin(STUCK)
  await whenStuck(project)
  chmodSync(project.root, 0o755)
  // It changes its user once it has loaded, since the package may be in root's own folder.
  const script = `const { askStatus, findRunFolders } = await import(process.argv[1])
    const [folder] = findRunFolders('.')
    process.setuid(${NOBODY})
    console.log(await askStatus(folder))`
  const module = join(repository, 'dist/src/engine/report/status.js')
  const { stdout } = await project.start(['--input-type=module', '-e', script, module]).done
  project.write('go', '')
  expect(stdout).toMatch(/is another user's, and only that user can ask it/)
  expect((await done).status).toBe(0)
})
