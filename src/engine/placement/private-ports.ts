// native/probe/ports.cc says what a world does with its folder.

import { randomInt } from 'node:crypto'
import { mkdirSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { range } from '../../shared/ranks.ts'

/** Other runs on the machine count from elsewhere among the free ports. */
const MOST_HEAD_START = 4500

/** Makes a folder of private ports for each of `count` worlds, under `parent`, which must be the run's own. */
export function makePortFolders(parent: string, count: number): string[] {
  const network = `127.${randomInt(1, 255)}.${randomInt(256)}`
  writeFileSync(join(parent, 'count'), '.'.repeat(randomInt(MOST_HEAD_START)))
  return range(count).map((index) => {
    // Each world has this address and the next.
    const folder = join(parent, `${network}.${2 * index + 1}`)
    mkdirSync(folder)
    return folder
  })
}
