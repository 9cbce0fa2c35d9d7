import { checkArray, checkCount, checkOptions, checkText, isRecord } from '../../shared/checks.ts'
import type { ProgramGroup, ProgramLibrary, ProgramRecord } from '../../shared/protocol/programs.ts'
import { ascending } from '../../shared/ranks.ts'
import { indent } from '../../shared/text.ts'
import type { LaunchResult } from './types.ts'

export function isProgramGroup(value: unknown): value is ProgramGroup {
  return isRecord(value) && isRecord(value.backend) && Array.isArray(value.backend.wraps)
}

export function describeBackend({ backend: { type, wraps } }: ProgramGroup): string {
  return [type, ...wraps].map((name) => `'${name}'`).join(', which wraps ')
}

function findGroup({ groups, torch }: ProgramRecord, which: unknown): ProgramGroup {
  const given = checkOptions('group()', which ?? null, ['ranks', 'name'])
  const ranks = ascending(
    checkArray('ranks', given.ranks).map((rank) => checkCount('Each rank', rank)),
  )
  const name = given.name === undefined ? undefined : checkText('name', given.name)
  const found = groups.find(
    (group) =>
      ascending(group.ranks).join() === ranks.join() && group.name === (name ?? group.name),
  )
  if (found) return found
  const lines = groups.map(
    (group) => `'${group.name}' [${group.ranks.join(', ')}]: ${describeBackend(group)}`,
  )
  const none = torch
    ? 'It made none.'
    : 'PyTorch was not seen in it. Python started with -I, -E or -S cannot be probed.'
  throw new RangeError(
    `The program made no process group ${name ? `'${name}' ` : ''}of ranks [${ranks.join(', ')}]. ${lines.length > 0 ? `It made:\n${indent(lines.join('\n'))}` : none}`,
  )
}

export function resultOf(
  record: ProgramRecord,
  runningRank: number,
  own: { stdout: string; stderr: string; library: ProgramLibrary | undefined },
): LaunchResult {
  const { exitCode = null, signal = null } =
    record.copies.find(({ rank }) => rank === runningRank) ?? {}
  return Object.freeze({
    exitCode,
    signal,
    timedOut: record.timedOut,
    stdout: own.stdout,
    stderr: own.stderr,
    library: own.library ?? record.libraries[0],
    torch: record.torch ?? undefined,
    groups: record.groups,
    cases: record.cases,
    group: (which: unknown) => findGroup(record, which),
  })
}
