import { createRequire } from 'node:module'
import type { Addon } from './types.ts'

/** Loading the addon loads neither CUDA nor NCCL. */
export function loadAddon(path: string): Addon {
  return createRequire(import.meta.url)(path) as Addon
}
