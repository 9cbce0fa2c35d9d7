// The calls that make groups. The parent opens or reuses the communicators.

import { checkOptions, checkText, checkWhole } from '../../../shared/checks.ts'
import type { Signature } from '../../../shared/protocol/calls.ts'
import { NcclError } from '../../../shared/protocol/errors.ts'
import type { SplitRequest } from '../../../shared/protocol/messages/backend.ts'
import type { CallSite } from '../call-site.ts'
import { checkRankList, placeInMesh } from './layout.ts'
import { Membership } from './membership.ts'
import { NonMemberGroup } from './non-member.ts'

const INT32_MAX = 2 ** 31 - 1

interface Request {
  signature: Signature
  request?: SplitRequest
  name: unknown
  /** World ranks, where they are known beforehand. */
  ranks?: number[]
}

function join(
  parent: Membership,
  { signature, request, ranks = [], ...given }: Request,
  site: CallSite,
): Promise<Membership | NonMemberGroup> {
  const { context } = parent
  const name = given.name === undefined ? undefined : checkText('name', given.name)
  const nameFor = (members: readonly number[]): string =>
    name ?? `${parent.name}[${members.join()}]`
  const owner = context.activity.owner()
  const call = parent.describe(signature, site)
  return context.activity.enqueue(async () => {
    const { communicator: id } = await parent.clear(call, request)
    if (id === undefined) return new NonMemberGroup(nameFor(ranks), ranks)
    const communicator = context.communicators.get(id)
    if (!communicator)
      throw new NcclError('The group was aborted as it was being made.', {
        code: 'ERR_GROUP_ABORTED',
      })
    return new Membership(context, nameFor(communicator.ranks), communicator, owner)
  })
}

export function newGroup(
  parent: Membership,
  list: unknown,
  options: unknown,
  site: CallSite,
): Promise<Membership | NonMemberGroup> {
  const { size, ranks: worldRanks } = parent.communicator
  const ranks = checkRankList(list, size)
  const { name } = checkOptions('newGroup()', options, ['name'])
  return join(
    parent,
    {
      signature: { kind: 'newGroup', ranks },
      name,
      ranks: ranks.flatMap((rank) => worldRanks[rank] ?? []),
    },
    site,
  )
}

export function split(
  parent: Membership,
  options: unknown,
  site: CallSite,
): Promise<Membership | NonMemberGroup> {
  const {
    color,
    key = parent.communicator.rank,
    name,
  } = checkOptions('split()', options, ['color', 'key', 'name'])
  const request = {
    color: color === null ? null : checkWhole('color, unless it is null,', color, 0, INT32_MAX),
    key: checkWhole('key', key, -INT32_MAX, INT32_MAX),
  }
  return join(parent, { signature: { kind: 'split' }, request, name }, site)
}

export function mesh(
  parent: Membership,
  axes: unknown,
  site: CallSite,
): Promise<[axis: string, group: Membership | NonMemberGroup][]> {
  const { rank, size } = parent.communicator
  const { shape, places } = placeInMesh(axes, rank, size)
  return Promise.all(
    places.map(
      async ({ axis, color }): Promise<[string, Membership | NonMemberGroup]> => [
        axis,
        await join(
          parent,
          {
            signature: { kind: 'mesh', options: shape },
            request: { color, key: rank },
            name: axis,
          },
          site,
        ),
      ],
    ),
  )
}
