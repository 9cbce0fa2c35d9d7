import { maskData } from './known-secrets.ts'
import { isMasked, maskSecrets } from './parsers/secrets.ts'
import type { GivenVariables } from './protocol/programs.ts'

/** One value for a variable that all ranks have alike, and otherwise each rank's. Secrets are masked. */
export function compareVariables(byRank: Record<string, string>[]): GivenVariables {
  const masked = byRank.map((env) => maskData(maskSecrets(env)))
  const names = [...new Set(byRank.flatMap(Object.keys))].sort()
  return Object.fromEntries(
    names.map((name) => {
      const distinct = [...new Set(byRank.map((env) => env[name]))]
      const values = masked.map((env) => env[name] ?? null)
      if (distinct.length === 1) return [name, values[0] ?? '']
      // The mask must not hide that they differ.
      const isHidden = new Set(values).size < distinct.length
      const numbered = (value: string | null, rank: number): string | null =>
        value && isMasked(value)
          ? `${value} (${distinct.indexOf(byRank[rank]?.[name]) + 1})`
          : value
      return [name, isHidden ? values.map(numbered) : values]
    }),
  )
}
