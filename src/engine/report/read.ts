import { readFileSync, statSync } from 'node:fs'
import { join } from 'node:path'
import { Ajv } from 'ajv'
import { isRecord } from '../../shared/checks.ts'
import { packageRoot } from '../../shared/package.ts'
import { readTextFile } from '../../shared/text-file.ts'
import { messageOf } from '../../shared/text.ts'
import { type Report, SCHEMA_VERSION } from './types.ts'

function parseJson(text: string, path: string): unknown {
  try {
    return JSON.parse(text)
  } catch (error) {
    const isOurs =
      text.trim() === '' ||
      /^\s*\{\s*"schemaVersion"/.test(text) ||
      '{"schemaVersion"'.startsWith(text.trim())
    const problem = isOurs
      ? 'is truncated or damaged'
      : 'is not a report of vitest-pool-nccl: it is not JSON'
    throw new Error(
      `${path} ${problem} (${messageOf(error)}). ${isOurs ? 'Copy or download it again.' : 'Pass the report.json of a run.'}`,
      { cause: error },
    )
  }
}

/** A stored report, checked against the schema. `given` may be the folder that holds it. */
export function readReport(given: string): Report {
  let path = given
  let text: string
  try {
    if (statSync(given).isDirectory()) path = join(given, 'report.json')
    text = readTextFile(path)
  } catch (error) {
    throw new Error(`${path} cannot be read: ${messageOf(error)}`, { cause: error })
  }

  const data = parseJson(text, path)
  const version = isRecord(data) ? data.schemaVersion : undefined
  if (typeof version !== 'number' || (version <= SCHEMA_VERSION && !text.includes('"worlds"'))) {
    throw new Error(
      `${path} is not a report of vitest-pool-nccl. Pass the report.json from a run's outputDir.`,
    )
  }
  if (version > SCHEMA_VERSION) {
    throw new Error(
      `${path} has format ${version}, which is newer than format ${SCHEMA_VERSION} that this release reads. Upgrade vitest-pool-nccl.`,
    )
  }
  const schema = JSON.parse(
    readFileSync(join(packageRoot, 'docs', 'report.schema.json'), 'utf8'),
  ) as object
  const validate = new Ajv({ allowUnionTypes: true }).compile<Report>(schema)
  if (validate(data)) return data
  const [flaw] = validate.errors ?? []
  throw new Error(
    `${path} is a damaged report: ${flaw?.instancePath || 'the top level'} ${flaw?.message}.`,
  )
}
