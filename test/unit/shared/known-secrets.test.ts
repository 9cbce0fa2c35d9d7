import { expect, test } from 'vitest'
import {
  learnSecrets,
  maskArguments,
  maskData,
  maskText,
} from '../../../src/shared/known-secrets.ts'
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
])('the secret in %j is masked', ([given, masked]) => {
  expect(maskArguments(given)).toEqual(masked)
})

test.for([
  [['--max-tokens', '4096', '--tokenizer', 'gpt2-medium']],
  [['--eos-token', '<|endoftext|>', '--pad-token=0', '--sort-key', 'validation_loss']],
  [['--config', 'hf_model_config.json', 'sk-learn-baseline.py']],
  [['--use-auth-token', '--steps', '3', '--credentials', import.meta.filename]],
  [['sh', '-c', 'run --api-key=$API_KEY', '-k', 'test_token and not test_secret']],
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
