import { execFileSync } from 'node:child_process'
import { realpathSync } from 'node:fs'
import { dirname } from 'node:path'
import { parseXml } from '@rgrove/parse-xml'
import { beforeAll, describe, expect, test } from 'vitest'
import { readReport } from '../../src/engine/report/read.ts'
import { parseJunit } from '../../src/shared/parsers/junit.ts'
import { listedGpus, versionOnlyNccl } from '../support/native.ts'
import { isAlive } from '../support/processes.ts'
import { Project } from '../support/project.ts'
import { canRun, python } from '../support/python.ts'

const HEAD = "import { expect, rank, test } from 'vitest-pool-nccl/fixtures'\n"

describe('launch', () => {
  const project = new Project('programs')
  let run
  let report
  const failure = (name) => ({
    ...run.test(`fails: > ${name}`),
    cause: report.tests.find((each) => each.name === `fails: > ${name}`).cause,
  })
  beforeAll(async () => {
    run = await project.run([], { VITEST_NCCL_LIBRARY: '' })
    report = readReport(project.path('.vitest-nccl'))
  })

  test('passes what should pass, and fails the rest', () => {
    const shouldFail = ({ name }) => name.startsWith('fails:') && !name.endsWith('next')
    const wrong = run.tests.filter(
      (each) => each.state !== (shouldFail(each) ? 'failed' : 'passed'),
    )
    expect(wrong.map(({ name, messages }) => [name, messages])).toEqual([])
    const { meta, output } = run.test("has torchrun's variables, and a fresh port each time")
    expect(meta['port 0']).toBe(meta['port 1'])
    expect(output).toMatch(/^\[rank 1\] 1 2 127.0.0.1 /m)
  })

  test.for([
    [
      'one copy exits',
      'exit',
      ['blocked', 'fail'],
      /^\[rank 1\] sh -c .* exited with status 3\nLast output:\n {2}no such checkpoint\nOn rank 0 it was stopped\.$/,
    ],
    [
      'one copy crashes',
      'crash',
      ['fail', 'blocked'],
      /^\[rank 0\] .* was killed by SIGSEGV\nNative stack \(SIGSEGV\):\n( {2}#.*\n)+On rank 1 it exited with status 0/,
    ],
    ['not awaited', 'exit', ['fail', 'fail'], /^\[ranks 0-1\] false exited with status 1$/],
    [
      'no such program',
      'setup',
      ['fail', 'fail'],
      /could not be run: no-such-program: No such file or directory/,
    ],
    [
      'one rank does not launch',
      'deadlock',
      ['blocked', 'fail'],
      /rank 1 finished without making the call.*launch\(\)/s,
    ],
    [
      'one copy leaves early',
      'timeout',
      ['blocked', 'fail'],
      /timed out in 1500ms\n {2}rank 0 {2}finished\n {2}rank 1 {2}still in the program\nOn rank 0 it exited with status 0/,
    ],
    [
      'a case fails on one rank',
      'assertion',
      ['blocked', 'fail'],
      /failed 1 of 2 cases\n {2}s > bad \[rank 1\]: 1 != 2\ns > bad \[rank 1\]:\n {2}at line 9/,
    ],
    [
      'a case runs on one rank',
      'assertion',
      ['blocked', 'fail'],
      /s > one \[rank 1\]: It did not run this case/,
    ],
    ['no case executes', 'error', ['fail', 'fail'], /executed no case: it skipped all 1/],
    ['no JUnit file', 'error', ['fail', 'fail'], /wrote no JUnit file/],
  ])('%s', ([name, kind, ranks, pattern]) => {
    expect(failure(name)).toMatchObject({
      ranks,
      cause: { kind },
      messages: [expect.stringMatching(pattern)],
    })
  })

  test('a rank that dies takes its program with it', () => {
    expect(failure('the rank dies under its program').messages[0]).toMatch(
      /^\[rank 1\] The process was killed by SIGKILL/,
    )
    expect(isAlive(Number(project.read('pids/1')))).toBe(false)
  })

  test('cases are in the summary, the report and one JUnit file, each with its ranks', () => {
    expect(run.stderr).toMatch(
      /Cases of .*a case fails on one rank: 1 failed, 1 passed\n {2}✗ s > bad +rank 1 fail, rank 0 pass +1 != 2\n {2}✓ s > good +ranks 0-1 pass/,
    )
    expect(report.tests.find(({ name }) => name === 'cases pass').cases).toMatchObject([
      {
        suite: 'k',
        name: 'a<b"',
        state: 'pass',
        durationMs: 500,
        ranks: [{ rank: 0 }, { rank: 1 }],
      },
      { suite: 's', name: 'off', state: 'skip' },
    ])
    const xml = project.read('.vitest-nccl/cases.junit.xml')
    expect(parseXml(xml).root.attributes).toMatchObject({ tests: '9', failures: '4', skipped: '2' })
    expect(parseJunit(xml)).toContainEqual(
      expect.objectContaining({ name: 'bad', state: 'fail', message: '[rank 1] 1 != 2' }),
    )
    expect(xml).toContain('<property name="nccl.ranks" value="0:pass 1:fail">')
  })
})

describe.concurrent('a launched program', () => {
  test('loads the library option, whatever it was linked with, and must not bring another', async () => {
    const [forced, other] = [
      [23_007, '2.30.7'],
      [22_703, '2.27.3'],
    ].map(([code, text]) =>
      realpathSync(versionOnlyNccl(code, `-DBANNER="${text}"`, '-Wl,-soname,libnccl.so.2')),
    )
    const project = new Project(undefined, { options: "{ backend: 'host' }" }).write(
      'main.cc',
      `#include <dlfcn.h>
       #include <cstdio>
       extern "C" int ncclGetVersion(int*);
       int main(int count, char** words) { int code; ncclGetVersion(&code); printf("%d", code); return count > 1 && !dlopen(words[1], RTLD_NOW); }`,
    )
    execFileSync(
      'c++',
      ['main.cc', '-o', 'main', other, `-Wl,--disable-new-dtags,-rpath,${dirname(other)}`, '-ldl'],
      { cwd: project.root },
    )
    project.write(
      'a.test.ts',
      `${HEAD}test('forced', async ({ launch }) => {
         expect(await launch(['./main'])).toMatchObject({ stdout: '23007\\n', library: { path: '${forced}', version: '2.30.7' } })
         expect(await launch(['./main'], { library: 'own' })).toMatchObject({ stdout: '22703\\n', library: { path: '${other}' } })
       })
       test('another', ({ launch }) => launch(['./main', '${other}'], { reject: false }))`,
    )
    const run = await project.run([], { VITEST_NCCL_LIBRARY: forced })
    expect(run.test('forced').messages).toEqual([])
    expect(run.test('another').messages[0]).toContain(
      `loaded NCCL 2.27.3 (${other}), and not the library option's 2.30.7`,
    )
    expect(run.stderr).toContain(`1 program loaded NCCL 2.30.7 (${forced})`)
  })

  test("shows each rank's own error of a case that failed on several", async () => {
    const project = new Project().write(
      'a.test.ts',
      `${HEAD}const xml = '<testsuite><testcase name="c"><failure message="got ' + rank + '">line ' + rank + '</failure></testcase></testsuite>'
       test('a', ({ launch }) => launch(['sh', '-c', 'echo "$1" > "$0"', '{junit}', xml], { junit: true }))`,
    )
    const run = await project.run()
    expect(run.test('a').messages[0]).toMatch(
      /\[rank 0\]: got 0\n.*\[rank 1\]: got 1\n.*line 0.*line 1/s,
    )
    expect(run.stderr).toMatch(/✗ c +ranks 0-1 fail +\[rank 0\] got 0\n +\[rank 1\] got 1/)
    expect(project.read('.vitest-nccl/cases.junit.xml')).toMatch(
      /\[rank 0\] line 0.*\[rank 1\] line 1/s,
    )
  })

  test.runIf(canRun('Python', 'multiprocessing')).for(['rank', 'node'])(
    'fails, with per: %s, if a child crashes and nobody reads its status',
    async (per) => {
      const project = new Project()
        .write(
          'a.py',
          `import ctypes, multiprocessing
child = multiprocessing.get_context("fork").Process(target=ctypes.string_at, args=(0,))
child.start()
child.join()`,
        )
        .write(
          'a.test.ts',
          `${HEAD}test('a', ({ launch }) => launch(['${python}', 'a.py'], { per: '${per}' }))`,
        )
      const { tests } = await project.run()
      expect(tests[0].messages).toEqual([
        expect.stringMatching(/The child process ForkProcess-1 was killed by SIGSEGV/),
      ])
    },
  )

  test('gets a LOCAL_RANK that names a GPU, and files run side by side on GPUs of their own', async () => {
    const source = (size) =>
      `// @nccl-world-size ${size}\n${HEAD}test('${size}', async ({ launch, task }) => {
         // The small worlds wait for each other, so they are sure to overlap.
         const meet = ${size} < 3 ? 'touch at-${size}; until [ -e at-${3 - size} ]; do sleep 0.02; done;' : ''
         task.meta[rank] = (await launch(['sh', '-c', meet + 'echo $LOCAL_RANK $CUDA_VISIBLE_DEVICES'])).stdout.trim()
       })`
    const project = new Project(undefined, { options: "{ backend: 'nccl', virtualGpus: false }" })
    for (const size of [1, 2, 4]) project.write(`${size}.test.ts`, source(size))
    const env = { ...listedGpus(3), VITEST_NCCL_LIBRARY: '' }
    const [small, large] = [
      await project.run(['1.test', '2.test', '--maxWorkers=2'], env),
      await project.run(['4.test'], env),
    ]
    const [one, two] = ['1', '2'].map((name) => small.test(name).meta)
    expect([one[0], two[0], two[1]]).toBeOneOf([
      ['0 0', '0 1,2', '1 1,2'],
      ['0 2', '0 0,1', '1 0,1'],
    ])
    expect(large.test('4').meta).toMatchObject({
      0: '0 0,1,2',
      1: '0 0,1,2',
      2: '1 0,1,2',
      3: '2 0,1,2',
    })
    expect(large.stderr).toContain('4 ranks running programs on 3 × Listed GPU')
  })

  test('of another run waits its turn on the GPU, and says for whom', async () => {
    const project = new Project(undefined, { options: "{ backend: 'nccl', worldSize: 1 }" }).write(
      'a.test.ts',
      `${HEAD}test('alone', ({ launch }) => launch(['sh', '-c', 'mkdir in-use && echo holding && until [ -e go ]; do sleep 0.02; done; rmdir in-use']))`,
    )
    const env = { ...listedGpus(1), VITEST_NCCL_LIBRARY: '' }
    const first = project.begin([], env)
    await first.printed(/holding/)
    const second = project.begin([], env)
    await second.printed(
      new RegExp(
        `a.test.ts is waiting for 1 GPU, held by .* \\(pid ${first.child.pid}, a.test.ts\\)`,
      ),
    )
    project.write('go', '')
    expect(await Promise.all([first.done, second.done])).toMatchObject([
      { status: 0 },
      { status: 0 },
    ])
  })

  test.runIf(canRun('Python', 'faulthandler'))(
    "in Python keeps the user's sitecustomize and its path",
    async () => {
      const script =
        "import sys, sitecustomize; print(sitecustomize.MARK, [p for p in sys.path if p.endswith('/python')])"
      const project = new Project().write('own/sitecustomize.py', 'MARK = 42').write(
        'a.test.ts',
        `${HEAD}test('a', async ({ launch }) => {
         expect(await launch(['${python}', '-c', ${JSON.stringify(script)}], { env: { PYTHONPATH: 'own' } })).toMatchObject({ stdout: '42 []\\n', stderr: '' })
         const plain = await launch(['${python}', '-c', 'pass'])
         expect(() => plain.group({ ranks: [0] })).toThrow('PyTorch was not seen in it')
         expect(plain.stderr).toBe('')
       })`,
      )
      expect((await project.run()).test('a')).toMatchObject({ state: 'passed', messages: [] })
    },
  )
})
