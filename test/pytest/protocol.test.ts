// What Python and Node really say to each other, against the schema of the TypeScript types.
import { readdirSync } from 'node:fs'
import { Ajv } from 'ajv'
import { describe, expect, test } from 'vitest'
import { generateSchema } from '../../scripts/generate-protocol.mjs'
import { readReport } from '../../src/engine/report/read.ts'
import { bareProject, canRun, PYTHON_ENV, pytestProject, python } from '../support/python.ts'

/** It stands where Python would, and copies all that passes. The last writes may be cut short. */
const TAP = `exec 3< <(tee to-$$ <&3) 4> >(tee from-$$ >&4)
tail -c +1 -s 0.01 -f "$VITEST_NCCL_EVENTS" >events-$$ 3<&- 4>&- &
for name in torch answers.$$; do
  tail -c +1 -s 0.01 -F "$VITEST_NCCL_PROBE_DIR/$name" >copy-$$-$name 2>&- 3<&- 4>&- &
done
exec "$@"`

function linesOf(projects, pattern) {
  return projects
    .flatMap((project) =>
      readdirSync(project.root, { recursive: true })
        .filter((name) => pattern.test(name))
        .flatMap((name) => project.read(name).split('\n').slice(0, -1)),
    )
    .map((line) => JSON.parse(line.replace('\x1e', '')))
}

describe.runIf(canRun('PyTorch', 'torch', 'pytest'))('real traffic', () => {
  const { definitions } = generateSchema()
  const flawsIn = (field, values) => {
    const schema = { ...definitions.PythonProtocol.properties[field], definitions }
    const validate = new Ajv({ allowUnionTypes: true }).compile(schema)
    return values.filter((value) => !validate(value))
  }

  test.for([
    [
      'pytest',
      '--nproc-per-node=2',
      ['test_failures.py', 'test_correct.py'],
      // A case must follow the hang, so that fresh ranks are asked to collect it.
      ['ordinary', 'hang or in_flight', 'pipeline or sparse or ddp or subgroups'],
      ['call', 'group', 'making', 'made', 'stage', 'used', 'probed'],
    ],
    [
      'pytest-children',
      '--gpus=2',
      ['test_harnesses.py'],
      ['assertion', 'skip', '1_passes'],
      ['call', 'failed', 'harness', 'named', 'reaped', 'started', 'statusRead'],
    ],
  ])('of %s fits the schema', async ([folder, mode, files, filters, types]) => {
    // These runs go side by side, since most of their cases make fresh processes import PyTorch.
    const projects = await Promise.all(
      filters.map(async (filter) => {
        const project = bareProject(folder).write('tap.sh', TAP)
        await project.cli(['pytest', mode, files, '-k', filter].flat(), {
          ...PYTHON_ENV,
          VITEST_NCCL_WRAP: 'bash tap.sh',
        })
        return project
      }),
    )
    const sent = linesOf(projects, /^from-/)
    const messages = sent.flatMap(({ method, parameters }) =>
      method ? [[method, ...parameters]] : [],
    )
    const answers = sent.flatMap((each) => (each.method ? [] : [each.value]))
    const requests = linesOf(projects, /^to-/).flatMap(({ parameters = [] }) => parameters)
    const events = linesOf(projects, /^events-/)
    const records = linesOf(projects, /^copy-.*torch$/)

    expect(events.map(({ type }) => type)).toEqual(expect.arrayContaining(types))
    expect(requests.some((each) => each?.wanted?.length > 0)).toBe(folder === 'pytest')
    for (const [field, values] of Object.entries({
      message: messages,
      answer: answers,
      request: requests,
      eventLine: events,
      torchRecord: records,
    })) {
      expect(values.length, field).toBeGreaterThan(0)
      expect(flawsIn(field, values), field).toEqual([])
    }
    expect(flawsIn('state', linesOf(projects, /^copy-.*answers\./))).toEqual([])
    expect(flawsIn('eventLine', [{ ...events[0], stray: 1 }])).toHaveLength(1)
  })
})

describe.runIf(canRun('pytest', 'pytest'))('a message that is not in the protocol', () => {
  test.for([
    ['{"method": "failed", "parameters": [NaN]}', /JSON/],
    ['{"method": "failing", "parameters": []}', /no such message/],
  ])('fails its case at once, as %s does, and the next case runs', async ([line, reason]) => {
    const project = pytestProject(undefined).write(
      'test_a.py',
      `import os, time
def test_breaks():
    if os.environ["RANK"] == "1":
        os.write(101, b'${line}\\n')
    time.sleep(1000)
def test_next():
    pass`,
    )
    const run = await project.run()
    expect(run.states).toEqual({ test_breaks: 'failed', test_next: 'passed' })
    const [message] = run.test('test_breaks').messages
    expect(message).toMatch(/^\[rank 1\] Python sent a message that the pool cannot read/)
    expect(message).toMatch(reason)
  })

  test.for(['--nproc-per-node=2', '--gpus=2'])('stops a program at once, with %s', async (mode) => {
    const script =
      'import os, time; open(os.environ["VITEST_NCCL_EVENTS"], "a", 1).write("NaN\\n"); time.sleep(1000)'
    const project = bareProject()
    expect((await project.cli(['launch', mode, python, '-c', script], PYTHON_ENV)).status).toBe(1)
    expect(readReport(project.path('.vitest-nccl')).tests[0].errors[0].message).toMatch(
      /A process wrote an event that the pool cannot read \(.*JSON/,
    )
  })
})
