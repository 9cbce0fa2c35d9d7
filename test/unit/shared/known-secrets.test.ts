import { expect, test } from 'vitest'
import {
  learnSecrets,
  maskArguments,
  maskData,
  maskText,
} from '../../../src/shared/known-secrets.ts'
import { maskSecrets } from '../../../src/shared/parsers/secrets.ts'
import { Tail } from '../../../src/shared/process/lines.ts'

const TOKEN = `hf_${'aB3'.repeat(11)}`

test.for([
  [
    ['--hf-token', TOKEN],
    ['--hf-token', '***'],
  ],
  [
    ['--api-key=sk-abc', 'train.py'],
    ['--api-key=***', 'train.py'],
  ],
  [['--password=pass'], ['--password=***']],
  [
    ['--db-password', 'two words'],
    ['--db-password', '***'],
  ],
  [['wandb.api_key=0123abcd'], ['wandb.api_key=***']],
  [
    ['--model', TOKEN],
    ['--model', '***'],
  ],
  [['https://me:hunter2@example.com/a?sig=zzz'], ['https://me:***@example.com/a?sig=***']],
  [
    ['sh', '-c', 'HF_TOKEN=abc run --secret "xyz" --steps 3'],
    ['sh', '-c', 'HF_TOKEN=*** run --secret "***" --steps 3'],
  ],
  [['pretrained=x,token=Yq6aaaaBBBB1,dtype=half'], ['pretrained=x,token=***,dtype=half']],
  [['http://localhost/?api_key=Yq3aaaa&n=1'], ['http://localhost/?api_key=***&n=1']],
  [['--set=db.password=Yq4'], ['--set=db.password=***']],
  [['{"api_key": "Yq1aaaa", "n": "2"}'], ['{"api_key": "***", "n": "2"}']],
  [['Authorization: Basic WXEyYWFh'], ['Authorization: Basic ***']],
  [['X-Api-Key: Yq8aaaa'], ['X-Api-Key: ***']],
  [['--token-read=Yq9aaaaBBBB1'], ['--token-read=***']],
])('the secret in %j is masked', ([given, masked]) => {
  expect(maskArguments(given)).toEqual(masked)
})

test.for([
  [['--max-tokens', '4096', '--tokenizer', 'gpt2-medium']],
  [['--eos-token', '<|endoftext|>', '--pad-token=0', '--sort-key', 'validation_loss']],
  [['--config', 'hf_model_config.json', 'sk-learn-baseline.py']],
  [['--use-auth-token', '--steps', '3', '--credentials', import.meta.filename]],
  [['sh', '-c', 'run --api-key=$API_KEY', '-k', 'test_token and not test_secret']],
  [['--token-file', 'tokens-v2.json', '--max-tokens=1000000000', 'sort_key=loss,n=2']],
  [['{"eos_token": "</s>", "key": "loss"}', 'http://localhost/?sort_key=created_at']],
  [['test_a.py::test_a[sk-learn-regression-model0123456789abc]']],
])('%j has no secret', ([given]) => {
  expect(maskArguments(given)).toEqual(given)
})

test("a variable's secret is masked wherever it appears, and its other values are not", () => {
  const key = '-----BEGIN PRIVATE KEY-----\nMIIEvQIBADANBgkq\n-----END PRIVATE KEY-----'
  learnSecrets({
    SERVICE_TOKEN: 'a.b+c\\d-0123',
    SIGNING: key,
    DATABASE_URL: 'postgres://me:correct-horse@db/x',
    TOKENIZERS_PARALLELISM: 'sometimes',
    SSH_AUTH_SOCK: '/tmp/agent.123',
    USE_AUTH: 'true',
  })
  expect(maskText('a.b+c\\d-0123, or as Python shows it a.b+c\\\\d-0123')).toBe(
    '***, or as Python shows it ***',
  )
  expect(maskText('[rank 1] MIIEvQIBADANBgkq')).toBe('[rank 1] ***')
  expect(maskText('at postgres://me:correct-horse@db/x')).toBe('at postgres://me:***@db/x')
  expect(maskText('sometimes true in /tmp/agent.123')).toBe('sometimes true in /tmp/agent.123')
})

test.for([
  ['HF_TOKEN_READ', 'Zq2aaaaBBBB1', '***'],
  ['DB_PASSWORD_PROD', 'Zq5aaaaBBBB1', '***'],
  ['SECRET_KEY_BASE', 'Zq1aaaaBBBB1', '***'],
  ['OPENAI_API_KEYS', 'Zq3aaaaBBBB1,Zq4aaaaBBBB1', '***,***'],
  ['MYSQL_PWD', 'plain words', '***'],
  [
    'TRACK_URL',
    'http://localhost/?access_token=Zq7aaaaBBBB1',
    'http://localhost/?access_token=***',
  ],
  ['TOKEN_CACHE_NAME', 'Llama-3-tokens', 'Llama-3-tokens'],
  ['PWD', '/a/folder/that/is/gone', '/a/folder/that/is/gone'],
])('the value of %s is printed as it should be', ([name, value, printed]) => {
  learnSecrets({ [name]: value })
  expect(maskText(value)).toBe(printed)
})

test('the ends of a secret that pytest has shortened are masked', () => {
  learnSecrets({ MY_API_KEY: 'Xp9aaaaBBBB1111ccccDDDD2222eeee4' })
  expect(maskText("assert 'Xp9aaaaBBBB1...DDDD2222eeee4' == 'a...b'")).toBe(
    "assert '***...***' == 'a...b'",
  )
  expect(maskText('Xp9aaaa, or else... 2222eeee4')).toBe('Xp9aaaa, or else... 2222eeee4')
})

test('settings that a rerun needs are kept among the variables', () => {
  const settings = { MAX_TOKENS: '128', TOKENIZERS_PARALLELISM: 'false', TOKENIZER: 'gpt2' }
  expect(maskSecrets({ ...settings, DB_PASSWORD: '1234', API_KEYS: 'a,b' })).toEqual({
    ...settings,
    DB_PASSWORD: '***',
    API_KEYS: '***',
  })
})

test("data is masked in a copy, which keeps the report's own words", () => {
  learnSecrets({ PASSWORD: 'interrupted' })
  const report = { status: 'interrupted', tests: [{ note: 'it was interrupted', count: 1 }] }
  expect(maskData(report)).toEqual({
    status: 'interrupted',
    tests: [{ note: 'it was ***', count: 1 }],
  })
  expect(report.tests[0].note).toBe('it was interrupted')
})

test('a secret is masked before its line is cut short', () => {
  learnSecrets({ HF_TOKEN: TOKEN })
  const tail = new Tail()
  tail.add(`${'x'.repeat(280)}${TOKEN}\n`)
  expect(tail.lines).toEqual([`${'x'.repeat(280)}***`])
})
