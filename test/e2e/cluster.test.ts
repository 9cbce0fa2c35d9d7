import { execFileSync } from 'node:child_process'
import { once } from 'node:events'
import { chmodSync, existsSync, readdirSync, readFileSync, statSync } from 'node:fs'
import { connect } from 'node:net'
import { join } from 'node:path'
import { connect as connectSecurely } from 'node:tls'
import { describe, expect, onTestFinished, test, vi } from 'vitest'
import { TLS } from '../../src/engine/cluster/protocol.ts'
import { readReport } from '../../src/engine/report/read.ts'
import { cluster, NODES_FOLDER, TEST_CLUSTER } from '../support/cluster.ts'
import { descendantsOf, isAlive } from '../support/processes.ts'
import { backend, Project } from '../support/project.ts'

const isApart = TEST_CLUSTER === 'nodes'
const FAR_NODE = isApart ? 'beta' : '\\S+ #1'
const INDEX = '${OMPI_COMM_WORLD_RANK:-$PMI_RANK}'
// Nothing that the ranks need may be in the parent's temporary folder.
const ENV = isApart ? { TMPDIR: join(NODES_FOLDER, 'unshared') } : {}

/** `before` is a shell command that each node runs ahead of its agent. */
function onCluster({ before = 'true', options = '', ...changes } = {}) {
  const launcher = [...cluster.launcher, 'sh', '-c', `${before}; exec "$@"`, 'sh']
  return new Project('cluster', {
    options: `{ cluster: ${JSON.stringify({ ...cluster, launcher, ...changes })}, ${options} }`,
  })
}

async function whileWaiting(project, env) {
  const started = project.begin(['waits'], { ...ENV, ...env })
  onTestFinished(() => started.child.kill('SIGKILL'))
  const pids = []
  for (const rank of [0, 1]) {
    const pattern = new RegExp(`agent of ${rank} is (\\d+), rank is (\\d+)`)
    pids.push(
      pattern
        .exec((await started.printed(pattern)).stdout)
        .slice(1)
        .map(Number),
    )
  }
  return {
    ...started,
    agents: pids.map(([agent]) => agent),
    all: [...pids.flat(), ...descendantsOf(started.child.pid)],
  }
}

const areGone = (pids) =>
  vi.waitFor(() => expect(pids.filter(isAlive)).toEqual([]), { timeout: 30_000 })

describe.concurrent('across nodes', () => {
  test('tests, launches, verdicts and restarts work as on one, with one report', async () => {
    const project = onCluster({
      before: `export NCCL_MIN_NCHANNELS=1 NCCL_SOCKET_RETRY_CNT=3${INDEX}`,
    })
    const run = await project.run(['across'], ENV)
    expect(Object.values(run.states).join(), run.stderr).toBe(
      'passed,passed,failed,failed,passed,passed',
    )

    const places = run.test('knows its place').meta
    expect([0, 1, 2].map((rank) => places[rank].local)).toEqual(['0/2', '1/2', '0/1'])
    expect(new Set([0, 1, 2].map((rank) => places[rank].agent)).size).toBe(2)
    expect(run.test('knows its place').output).toContain('[rank 2] said on 2')
    expect(run.test('launches').meta).toMatchObject({
      0: ['0/3 0', '0/2 0'],
      1: ['1/3 0', ''],
      2: ['2/3 1', '1/2 1'],
    })
    expect(run.test('fails on the far node').ranks).toEqual(['blocked', 'blocked', 'fail'])
    expect(run.test('crashes on the far node').messages[0]).toMatch(
      new RegExp(
        `^\\[rank 2\\] The process was killed by SIGSEGV in the test, on node ${FAR_NODE}\\..*followNullPointer`,
        's',
      ),
    )
    expect(run.test('has the same agents afterwards').meta[2].agent).toBe(places[2].agent)

    const [world] = readReport(project.path('.vitest-nccl')).worlds
    expect(world).toMatchObject({ backend, nodes: [places[0].host, places[2].host] })
    expect(world.ranks.map(({ env }) => env.NCCL_SOCKET_RETRY_CNT)).toEqual(['30', '30', '31'])
    expect(project.read('.vitest-nccl/report.html')).toContain(
      'NCCL_SOCKET_RETRY_CNT <span class="badge blocked">differs',
    )
    expect(
      readdirSync(project.path('.vitest-nccl')).filter((name) => name.startsWith('cluster')),
    ).toEqual([])
    if (!isApart) return
    expect([world.nodes, places[2].MASTER_ADDR]).toEqual([['alpha', 'beta'], '10.77.0.2'])
    expect(run.stderr).toMatch(
      /3 ranks across 2 nodes \(alpha, beta\).*The nodes differ in NCCL_SOCKET_RETRY_CNT: 30 on alpha; 31 on beta/s,
    )
  })

  test('doctor examines each node, and runs an all-reduce between them', async () => {
    const launcher = cluster.launcher.map((word) => `'${word}'`).join(' ')
    const { status, stdout } = await new Project().cli(
      ['doctor', `--backend=${backend}`, '--nodes=2', `--launcher=${launcher}`],
      {
        ...ENV,
        VITEST_NCCL_CLUSTER_ADDRESS: cluster.address ?? 'switch',
      },
    )
    expect(stdout).toMatch(
      new RegExp(
        `Shared memory on node ${FAR_NODE}.*ok +All-reduce on 2 ranks: right sums.* via (host/tcp|NET/Socket)`,
        's',
      ),
    )
    expect(status).toBe(0)
  })

  test('a stranger learns nothing and disturbs nothing, and the secret is written nowhere else', async () => {
    const project = onCluster({
      before: 'echo "$@" > "$PROJECT/started"; until [ -e "$PROJECT/go" ]; do sleep 0.02; done',
    })
    const { done } = project.begin(['waits'], { ...ENV, PROJECT: project.root })
    await vi.waitUntil(
      () => existsSync(project.path('started')) && project.read('started').endsWith('\n'),
      60_000,
    )
    const ticketFile = project.read('started').trim().split(' ').at(-1)
    const { address: host, port, secret } = JSON.parse(readFileSync(ticketFile, 'utf8'))
    expect([statSync(ticketFile).mode & 0o77, host]).toEqual([0, cluster.address ?? '10.77.0.1'])

    const [mute, talker] = [connect(port, host), connect(port, host).end('hello\n')].map((socket) =>
      socket.on('error', () => {}),
    )
    const guesser = connectSecurely({
      ...TLS,
      host,
      port,
      pskCallback: () => ({ identity: 'agent', psk: Buffer.alloc(32) }),
    })
    const heard = []
    for (const socket of [mute, talker, guesser]) socket.on('data', (bytes) => heard.push(bytes))
    await expect(once(guesser, 'secureConnect')).rejects.toThrow()
    project.write('go', '')
    const { status, stdout, stderr } = await done
    // At most a TLS alert.
    expect([status, Buffer.concat(heard).length < 8, existsSync(ticketFile)]).toEqual([
      0,
      true,
      false,
    ])
    expect(stdout + stderr).not.toContain(secret)
    expect(() => execFileSync('grep', ['-r', secret, project.root])).toThrow(
      expect.objectContaining({ status: 1 }),
    )
  })

  test("a node's build does not count against the deadline", async () => {
    // The addon does not load there, and the compiler takes until the deadline has passed.
    const project = onCluster({
      before:
        'export NODE_OPTIONS=--no-addons CXX=$PWD/slow-compiler VITEST_NCCL_CACHE_DIR=$PWD/cache',
      options: 'startTimeout: 8000',
    }).write('slow-compiler', '#!/bin/sh\nuntil [ -e "${0%/*}/go" ]; do sleep 0.1; done; exit 1')
    chmodSync(project.path('slow-compiler'), 0o755)
    const started = project.begin(['waits'], ENV)
    await started.printed(/A node is building the native addon/)
    project.write('go', '')
    expect((await started.done).suite('waits.test.ts').messages).toEqual([
      expect.stringMatching(/^The launcher .*CXX chooses another compiler/s),
    ])
  })

  test('a node that never arrives is named', async () => {
    const project = onCluster({
      before: `[ ${INDEX} = 0 ] || { echo stuck in the queue; exec sleep 1000; }`,
      options: 'startTimeout: 8000',
    })
    const run = await project.run(['waits'], ENV)
    expect(run.suite('waits.test.ts').messages).toEqual([
      expect.stringMatching(
        new RegExp(
          `^After 8000ms, (node 0, )?node ${isApart ? 'beta' : 1} never arrived\\..*last output:.*stuck in the queue`,
          's',
        ),
      ),
    ])
    expect(run.status).toBe(1)
  })

  test.for([
    [
      { launcher: ['no-such-srun'] },
      /The launcher no-such-srun could not be run \(no-such-srun: No such file/,
    ],
    [
      { launcher: ['sh', '-c', 'echo no such partition >&2; exit 7'] },
      /exited with status 7, and node .* never arrived.*\n {2}no such partition$/s,
    ],
    [
      { before: 'set -- "$1" "$2" "$3" /elsewhere/ticket.json' },
      /cannot see the run's files.*must share the project's folder/,
    ],
    [{ address: '203.0.113.1' }, /which is not this machine's\. It has 127\.0\.0\.1 \(lo\)/],
  ])('%j fails with its cause', async ([changes, pattern]) => {
    expect((await onCluster(changes).run(['waits'], ENV)).suite('waits.test.ts').messages).toEqual([
      expect.stringMatching(pattern),
    ])
  })

  test.runIf(isApart)("a node with another copy of the project's files is named", async () => {
    const project = onCluster({
      before:
        '[ $(hostname) = alpha ] || mount --bind "$PROJECT/across.test.ts" "$PROJECT/waits.test.ts"',
    })
    const run = await project.run(['waits'], { ...ENV, PROJECT: project.root })
    expect(run.suite('waits.test.ts').messages[0]).toContain(
      'waits.test.ts is missing or different on node beta',
    )
  })
})

describe('when a node is lost', () => {
  function expectLoss(run, reason) {
    expect(run.states).toEqual({ before: 'passed', waits: 'failed', after: 'skipped' })
    expect(run.test('waits').messages[0]).toMatch(
      new RegExp(`^\\[rank 1\\] Node ${FAR_NODE} was lost: ${reason}`),
    )
    expect(run.test('after').note).toBe('not run: a node was lost')
  }

  test('an agent that is killed is named, and nothing is left', async () => {
    const { agents, all, done } = await whileWaiting(onCluster())
    process.kill(agents[1], 'SIGKILL')
    expectLoss(await done, 'its link closed')
    await areGone(all)
  })

  test("a link that goes silent is named, even if the test's own time runs out first", async () => {
    const { agents, all, done } = await whileWaiting(onCluster({ linkTimeout: 4000 }), {
      WAIT_FOR: '2500',
    })
    if (isApart) {
      execFileSync('ip', ['link', 'set', 'to-beta', 'nomaster'])
      onTestFinished(() => void execFileSync('ip', ['link', 'set', 'to-beta', 'master', 'switch']))
    } else process.kill(agents[1], 'SIGSTOP')
    expectLoss(await done, 'its link was silent for 4000ms')
    await areGone(all)
  })

  test('agents that lose the parent kill their ranks and exit', async () => {
    const { child, agents } = await whileWaiting(onCluster({ linkTimeout: 3000 }))
    const theirs = agents.flatMap((agent) => [agent, ...descendantsOf(agent)])
    // Stopped, it closes no socket and kills no launcher, so only the agents can act.
    child.kill('SIGSTOP')
    await areGone(theirs)
  })
})
