import { readFileSync } from 'node:fs'
import { join } from 'node:path'
import { repository } from '../support/native.ts'

/** The rules that the virtual GPUs apply to each function under one major release of CUDA. */
export function readTable(major) {
  const source = readFileSync(join(repository, 'native/virtual_gpus/table.inc'), 'utf8')
  const rows = Array.from(source.matchAll(/^CALL\((\w+), (.*)\)$/gm), ([, name, text]) => {
    const chosen = text.replace(/byRelease<(.*?>), (.*>)>/, major < 13 ? '$1' : '$2')
    const rules = Array.from(chosen.matchAll(/(\w+)(?:<(.*?)>)?/g), ([, rule, inside = '']) => ({
      rule,
      places: (inside.match(/\b\d+\b/g) ?? []).map(Number),
      struct: /\b(?!k)[A-Za-z]\w+/.exec(inside)?.[0],
    }))
    return [name, rules]
  })
  return new Map(rows)
}
