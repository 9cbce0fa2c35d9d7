import { appendFileSync, writeFileSync } from 'node:fs'
import { filterLog, LOG_LEVELS, parseWriter } from '../parsers/nccl-log.ts'
import { variablesInEffect } from '../machine/variables.ts'
import type { LibraryRequest } from '../protocol/messages/backend.ts'
import { messageOf } from '../text.ts'
import { GrowingFile } from './growing-file.ts'

export const FORWARD_EVERY_MS = 200

/** The user's list, with those that the pool needs. */
function withSubsystems(subsystems: string | undefined, needed: string[]): string {
  const list = subsystems || 'INIT,BOOTSTRAP,ENV'
  const names = list.replace(/^\^/, '').split(',')
  const others = names.filter((name) => !needed.includes(name.toUpperCase()))
  if (!list.startsWith('^')) return [...needed, ...others].join()
  return others.length > 0 ? `^${others.join()}` : 'ALL'
}

/**
 * NCCL has one log, and the pool needs it at INFO in a file. This passes on what the user's own
 * NCCL_DEBUG settings ask for.
 */
export class NcclLogTap {
  readonly #level: string
  readonly #subsystems: string | undefined
  readonly #print: (text: string) => void
  /** The files that NCCL_DEBUG_FILE has stood for. Several processes may share one. */
  readonly #begun: Set<string>
  readonly #logs = new Map<string, { log: GrowingFile; target?: string }>()
  #pattern: string | undefined

  constructor(user: NodeJS.ProcessEnv, print: (text: string) => void, begun = new Set<string>()) {
    const { NCCL_DEBUG = '', NCCL_DEBUG_SUBSYS, NCCL_DEBUG_FILE } = variablesInEffect(user)
    this.#level = NCCL_DEBUG.toUpperCase()
    this.#subsystems = this.#isAtLeast('INFO') ? NCCL_DEBUG_SUBSYS : undefined
    this.#pattern = this.#isAtLeast('WARN') ? NCCL_DEBUG_FILE : undefined
    this.#print = print
    this.#begun = begun
  }

  get isWanted(): boolean {
    return this.#isAtLeast('VERSION')
  }

  /** The variables under which NCCL should be loaded. `file` is in the form of NCCL_DEBUG_FILE. */
  variables(file: string, needed: string[]): NonNullable<LibraryRequest['logging']> {
    return {
      NCCL_DEBUG: this.#isAtLeast('INFO') ? this.#level : 'INFO',
      NCCL_DEBUG_SUBSYS: withSubsystems(this.#subsystems, needed),
      NCCL_DEBUG_FILE: file,
    }
  }

  follow(path: string): void {
    if (this.isWanted && !this.#logs.has(path)) this.#logs.set(path, { log: new GrowingFile(path) })
  }

  forward(): void {
    for (const followed of this.#logs.values()) {
      for (let lines = followed.log.readNew(); lines; lines = followed.log.readNew()) {
        const text = this.#filter(lines)
        try {
          followed.target ??= this.#beginTarget(lines)
          if (followed.target) appendFileSync(followed.target, text)
        } catch (error) {
          this.#print(
            `NCCL_DEBUG_FILE cannot be written, so the log comes here: ${messageOf(error)}\n`,
          )
          this.#pattern = followed.target = undefined
        }
        if (text && !followed.target) this.#print(text)
      }
    }
  }

  close(): void {
    this.forward()
    for (const { log } of this.#logs.values()) log.close()
    this.#logs.clear()
  }

  #isAtLeast(level: string): boolean {
    return LOG_LEVELS.indexOf(this.#level) >= LOG_LEVELS.indexOf(level)
  }

  #filter(lines: string): string {
    const text = filterLog(lines, this.#level)
    const subsystems = this.#subsystems ?? ''
    const wantsCalls = /COLL|ALL\b/i.test(subsystems) !== subsystems.startsWith('^')
    return wantsCalls ? text : text.replace(/^.* NCCL INFO \w+: opCount .*\n/gm, '')
  }

  #beginTarget(lines: string): string | undefined {
    const { host = '', pid = '' } = parseWriter(lines) ?? {}
    const file = this.#pattern?.replace(/%([hp%])/g, (_, code) =>
      code === 'h' ? host : code === 'p' ? pid : '%',
    )
    if (file && !this.#begun.has(file)) writeFileSync(file, '')
    if (file) this.#begun.add(file)
    return file
  }
}
