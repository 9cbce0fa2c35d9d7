import { expect, test } from 'vitest'
import { parseVersion } from '../../../../src/shared/parsers/nccl-header.ts'
import { maskSecrets } from '../../../../src/shared/parsers/secrets.ts'
import { judgeVariables, scanVariableNames } from '../../../../src/shared/parsers/variables.ts'

const KNOWN = ['NCCL_DEBUG', 'NCCL_BUFFSIZE', 'NCCL_IB_DISABLE', 'NCCL_ALGO', 'NCCL_P2P_LEVEL']
const judge = (name, value) => judgeVariables({ [name]: value }, KNOWN, '2.30.7').join()

test('a name needs a NUL after it, and none before', () => {
  expect(scanVariableNames(Buffer.from('xNCCL_ALGO\0NCCL_PROTO set by\0NCCL_ALGO\0'))).toEqual([
    'NCCL_ALGO',
  ])
})

test.for([
  ['NCCL_IB_DISABLE', 'true', 'reads it as 0. Write 1'],
  ['NCCL_IB_DISABLE', '"1"', 'reads it as 0'],
  ['NCCL_BUFFSIZE', '4M', 'is read as 4.'],
  ['NCCL_BUFFSIZE', '010', 'is read as 8, in octal'],
  ['NCCL_DEBUG', '1', 'is not a log level'],
  ['NCCL_IB_DISABLED', '1', 'Did you mean NCCL_IB_DISABLE?'],
  ['nccl_debug', 'INFO', 'Did you mean NCCL_DEBUG?'],
])('%s=%s is flagged', ([name, value, text]) => expect(judge(name, value)).toContain(text))

test.for([
  'NCCL_IB_DISABLE=1',
  'NCCL_BUFFSIZE=0x400000',
  'NCCL_BUFFSIZE=-2',
  'NCCL_DEBUG=info',
  'NCCL_ALGO=Ring',
  'NCCL_P2P_LEVEL=NVL',
  'NCCL_HOME=/opt',
  'NCCL_VERSION=2.28.3-1',
  'CUDA_X=true',
])('%s is not', (setting) => expect(judge(...setting.split('='))).toBe(''))

test('secrets are masked by name or by look, and switches are not', () => {
  const given = {
    API_KEY: 'a',
    DB_PASSWORD: 'b',
    X: `ghp_${'c'.repeat(30)}`,
    URL: 'https://u:p@host/?sig=d&n=1',
    NCCL_PAT_ENABLE: '1',
    NCCL_IB_PKEY: '0x7fff',
  }
  expect(maskSecrets(given)).toEqual({
    ...given,
    API_KEY: '***',
    DB_PASSWORD: '***',
    X: '***',
    URL: 'https://***@host/?sig=***&n=1',
  })
})

test('a release is read as packages write it', () => {
  expect(
    ['2.30.7', ' v2.30.7-1', '2.30.7+cuda13.0', '2.30.7.1', '23007'].map(parseVersion),
  ).toEqual(Array(5).fill('2.30.7'))
  expect(['2.30', 'latest', '2'].map(parseVersion)).toEqual(['2.30.0', undefined, undefined])
})
