import type { NonMember, ProcessGroup } from '../types.ts'

type MembersOnly = Exclude<keyof ProcessGroup, keyof NonMember | 'backend'>

const MEMBERS_ONLY: Record<MembersOnly, true> = {
  toGroupRank: true,
  toWorldRank: true,
  allReduce: true,
  reduce: true,
  broadcast: true,
  allGather: true,
  reduceScatter: true,
  allToAll: true,
  gather: true,
  scatter: true,
  send: true,
  recv: true,
  batch: true,
  barrier: true,
  allGatherObject: true,
  newGroup: true,
  split: true,
  mesh: true,
  transports: true,
  registerWindow: true,
  createDeviceComm: true,
  withCommunicator: true,
  measure: true,
  abort: true,
}

export class NonMemberGroup implements NonMember {
  readonly isMember = false
  readonly rank = -1
  readonly ranks: readonly number[]
  readonly name: string

  constructor(name: string, ranks: readonly number[]) {
    this.name = name
    this.ranks = Object.freeze([...ranks])
  }

  get size(): -1 {
    return -1
  }

  destroy(): Promise<void> {
    return Promise.resolve()
  }
}

export function notAMember({ name }: NonMember, what: string): TypeError {
  return new TypeError(
    `This rank is not a member of group '${name}', so it cannot use ${what}. Check isMember first.`,
  )
}

// The types leave these out. A caller who gets past the types is told why.
for (const method of Object.keys(MEMBERS_ONLY)) {
  Object.defineProperty(NonMemberGroup.prototype, method, {
    value(this: NonMemberGroup): never {
      throw notAMember(this, `${method}()`)
    },
  })
}
