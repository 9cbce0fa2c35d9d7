// The user's own Vitest and its config, as found from the current folder.

import { createRequire } from 'node:module'
import { dirname, join, resolve } from 'node:path'
import { Writable } from 'node:stream'
import { pathToFileURL } from 'node:url'
import type { Vitest } from 'vitest/node'
import { messageOf } from '../../shared/text.ts'
import { CONFIG_READER } from '../vitest/invocation.ts'

export interface ConfigChoice {
  root: string | undefined
  config: string | undefined
  lane: string | undefined
  /** As `--pool=nccl` does. */
  forcesPool: boolean
}

function findVitest(root: string | undefined, file: string): string {
  for (const from of [resolve(root ?? '', 'package.json'), import.meta.url]) {
    try {
      return join(dirname(createRequire(from).resolve('vitest/package.json')), file)
    } catch {
      // The next place may have it.
    }
  }
  throw new Error(
    `Vitest is not installed in ${resolve(root ?? '')}. Run this in your project, after npm install.`,
  )
}

export function vitestCommand(root: string | undefined): string {
  return findVitest(root, 'vitest.mjs')
}

function explain(error: unknown): string {
  return error instanceof AggregateError ? error.errors.map(explain).join('\n') : messageOf(error)
}

/** Loads the config with a lane picked, and closes Vitest after `use`. What tests print is dropped. */
export async function withVitest<T>(
  { root, config, lane, forcesPool }: ConfigChoice,
  use: (vitest: Vitest) => Promise<T> | T,
): Promise<T> {
  const entry = pathToFileURL(findVitest(root, 'dist/node.js')).href
  const { createVitest } = (await import(entry)) as typeof import('vitest/node')
  // A config may change these, and so does Vitest.
  const before = { ...process.env }
  Object.assign(process.env, { VITEST: 'true', VITEST_NCCL_LANE: lane ?? '' })
  const silence = new Writable({ write: (_chunk, _encoding, done) => done() })
  let vitest: Vitest | undefined
  try {
    const options = {
      root,
      config,
      watch: false,
      reporters: [CONFIG_READER],
      ...(forcesPool && { pool: 'nccl' }),
    }
    vitest = await createVitest('test', options, {}, { stdout: silence }).catch(
      (error: unknown) => {
        throw new Error(`The Vitest config could not be loaded: ${explain(error)}`, {
          cause: error,
        })
      },
    )
    return await use(vitest)
  } finally {
    await vitest?.close()
    for (const name of Object.keys(process.env))
      if (!(name in before)) Reflect.deleteProperty(process.env, name)
    Object.assign(process.env, before)
  }
}
