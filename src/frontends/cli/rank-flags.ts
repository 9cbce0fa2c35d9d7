// The flags that `pytest` and `launch` share.

import type { Typed } from '../../shared/options/resolve.ts'
import type { NonEmpty } from '../../shared/ranks.ts'
import { type Command, type Invocation, textOf } from './command.ts'

export const RANK_OPTIONS: Command['options'] = Object.fromEntries(
  ['nproc-per-node', 'nproc_per_node', 'gpus', 'timeout', 'retry'].map((flag) => [
    flag,
    { type: 'string' },
  ]),
)

/** The first of these flags that was given. */
export function pickFlag(values: Invocation['values'], ...names: NonEmpty<string>): Typed {
  const name = names.find((each) => values[each] !== undefined) ?? names[0]
  return [`--${name.replaceAll('_', '-')}`, textOf(values[name])]
}
