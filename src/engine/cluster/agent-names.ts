// Which agents have arrived, in what order they count, and who is missing.

import type { ClusterSettings } from '../../shared/options/types.ts'
import { range } from '../../shared/ranks.ts'
import { plural } from '../../shared/text.ts'
import type { Hello } from './protocol.ts'

function shortName(name: string): string {
  return name.split('.')[0]?.toLowerCase() ?? ''
}

function answersTo({ hostname, alias }: Hello, name: string): boolean {
  return [hostname, alias].some((own) => own !== undefined && shortName(own) === shortName(name))
}

/** By the launcher's numbers, and failing those by name. */
export function compareAgents(left: Hello, right: Hello): number {
  return (
    (left.index ?? 0) - (right.index ?? 0) ||
    left.hostname.localeCompare(right.hostname, 'en', { numeric: true })
  )
}

/** Two agents may share a host, and are then told apart by their place. */
export function nameAgents(ordered: Hello[]): string[] {
  const names = ordered.map(({ alias, hostname }) => alias ?? hostname)
  return names.map(
    (name, place) =>
      `node ${name}${names.indexOf(name) === names.lastIndexOf(name) ? '' : ` #${place}`}`,
  )
}

export function describeAbsence({ count, names }: ClusterSettings, arrived: Hello[]): string {
  const unheard = names?.filter((name) => !arrived.some((hello) => answersTo(hello, name)))
  const isNumbered = arrived.every(({ index }) => index !== undefined)
  const numbers = range(count).filter((index) => !arrived.some((hello) => hello.index === index))
  const missing =
    unheard?.length === count - arrived.length
      ? unheard.map((name) => `node ${name}`).join(', ')
      : isNumbered
        ? numbers.map((index) => `node ${index}`).join(', ')
        : plural(count - arrived.length, 'node')
  const present = arrived.map(
    ({ alias, hostname, index }) =>
      `${alias ?? hostname}${index === undefined ? '' : ` (node ${index})`}`,
  )
  return `${missing} never arrived. ${present.length > 0 ? `Arrived: ${present.join(', ')}.` : 'None did.'}`
}
