// npm run bench -- [--rounds 5] [--slow-rounds 3] [--only one,stock] [--p2p-library path]
//
// Times every contender once in each round, so that a drift of the machine reaches all alike.

import { rmSync } from 'node:fs'
import { parseArgs } from 'node:util'
import { contendersOn } from './contenders.ts'
import { setStage } from './stage.ts'
import { drawTable, type Samples } from './table.ts'

/** Each runs once beforehand, to fill the caches of the page, Vite and Python for the names that match. */
const WARM_UPS = {
  stock: /^stock$/,
  one: /./,
  torchrunOne: /^torchrun/,
  pytestOne: /^pytest/,
  watched: /(watched|suite)$/i,
  perTest: /^(perTest|continuous)$/,
}

const { values } = parseArgs({
  options: {
    rounds: { type: 'string', default: '5' },
    'slow-rounds': { type: 'string', default: '3' },
    only: { type: 'string' },
    'p2p-library': { type: 'string' },
  },
})
const stage = setStage(values['p2p-library'])
const all = contendersOn(stage)
const contenders = new Map(
  Object.entries(all).filter(([name]) => values.only?.split(',').includes(name) ?? true),
)
const samples: Samples = new Map()

async function attempt(name: string, round: number): Promise<void> {
  try {
    const figures = await all[name]?.run()
    if (!figures || round === 0) return
    samples.set(name, [...(samples.get(name) ?? []), figures])
    console.error(`round ${round}, ${name}: ${JSON.stringify(figures)}`)
  } catch (error) {
    console.error(`${name} is left out. ${(error as Error).message}`)
    contenders.delete(name)
    process.exitCode = 1
  }
}

console.log(
  `${stage.description}. The pool's rows are on ${stage.library ? 'NCCL' : 'the host backend'}, at 2 ranks.\n`,
)
try {
  for (const [name, served] of Object.entries(WARM_UPS))
    if ([...contenders.keys()].some((chosen) => served.test(chosen))) await attempt(name, 0)
  for (let round = 1; round <= Number(values.rounds); round++) {
    for (const [name, { isSlow }] of contenders)
      if (!isSlow || round <= Number(values['slow-rounds'])) await attempt(name, round)
  }
} finally {
  rmSync(stage.folder, { recursive: true, force: true })
}
console.log(drawTable(samples))
