// The captured files are selected lines of logs from two ranks on one H200.
import { readFileSync } from 'node:fs'
import { expect, test } from 'vitest'
import {
  filterLog,
  parseMnnvl,
  parseTransports,
  parseWriter,
} from '../../../../src/shared/parsers/nccl-log.ts'
import { describeCommunicator } from '../../../../src/shared/machine/communicator-info.ts'

const captured = (name) =>
  readFileSync(new URL(`captured/nccl-${name}.txt`, import.meta.url), 'utf8')

test.for([
  ['2.28.9-network', ['NET/Socket']],
  ['2.32.3-network', ['NET/Socket']],
  ['2.32.3-p2p', ['P2P/CUMEM']],
])('%s used %j, and no fabric', ([name, transports]) => {
  expect([parseTransports(captured(name)), parseMnnvl(captured(name))]).toEqual([transports, false])
})

// These two lines follow NCCL's source, and were not captured.
test('NVLS counts once it is used, and not where it is only available', () => {
  const available = 'vm:1:1 [0] NCCL INFO NVLS multicast support is available on dev 0\n'
  const used = 'vm:1:1 [0] NCCL INFO NVLS comm 0x1 headRank 0 nHeads 8 buffSize 1048576\n'
  expect([parseTransports(available), parseTransports(available + used)]).toEqual([[], ['NVLS']])
})

test('a log that does not say is not read as a no', () => {
  expect([parseTransports(''), parseMnnvl('')]).toEqual([[], undefined])
  expect(describeCommunicator({ type: 'nccl' }, '').capabilities.mnnvl).toBe('unknown')
})

test('each level shows what NCCL would have shown', () => {
  const log = captured('2.32.3-p2p')
  const kinds = (level) =>
    [...new Set(filterLog(log, level).match(/NCCL (version|WARN|ATTN|INFO)/g))].sort()
  expect(kinds('VERSION')).toEqual(['NCCL version'])
  expect(kinds('WARN')).toEqual(['NCCL WARN', 'NCCL version'])
  expect(kinds('ATTN')).toEqual(['NCCL ATTN', 'NCCL WARN', 'NCCL version'])
  expect([filterLog(log, 'INFO'), filterLog(log, ''), parseWriter(log)]).toEqual([
    log,
    '',
    { host: 'vm', pid: '1098' },
  ])
})
