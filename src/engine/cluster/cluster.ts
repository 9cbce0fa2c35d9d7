import { existsSync, mkdirSync, rmSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { setTimeout as sleep } from 'node:timers/promises'
import type { TLSSocket } from 'node:tls'
import pTimeout from 'p-timeout'
import { BUILD_TIMEOUT_MS } from '../../shared/addon/build.ts'
import type { ClusterSettings } from '../../shared/options/types.ts'
import { compiledFile } from '../../shared/package.ts'
import { ProcessTree } from '../../shared/process/process-tree.ts'
import { TemporaryFolder } from '../../shared/process/temporary-folder.ts'
import { Link } from '../../shared/protocol/link.ts'
import type { Ending } from '../../shared/protocol/programs.ts'
import { indent, messageOf, plural } from '../../shared/text.ts'
import { totalSuspendedMs } from '../awake-time.ts'
import type { Host } from '../placement/host.ts'
import { chooseAddress } from './addresses.ts'
import { compareAgents, describeAbsence, nameAgents } from './agent-names.ts'
import { Channel, type LossCode } from './channel.ts'
import { Gate } from './gate.ts'
import {
  type AgentMethods,
  BUILDING_FILE,
  type Hello,
  type ParentMethodsForAgent,
  type Ticket,
} from './protocol.ts'
import { RemoteHost } from './remote-host.ts'
import { findUnusedGpus, slurmCluster, withoutTaskSettings } from './slurm.ts'

/** For ranks that are stopping, and then for the launcher, to end by themselves. */
const LEAVE_TIMEOUT_MS = 4000
const LOOK_EVERY_MS = 10

export interface ClusterRequest {
  settings: ClusterSettings | 'slurm'
  reaper: string
  /** A folder that the nodes share. */
  outputDir: string
  startTimeoutMs: number
  announce(message: string): void
}

function describeEnd(ending: Ending): string {
  if (ending.how === 'unrunnable') return `could not be run (${ending.reason})`
  return ending.how === 'exit'
    ? `exited with status ${ending.status}`
    : `was killed${ending.how === 'signal' ? ` by ${ending.signal}` : ''}`
}

/** An agent on each node, started once by the user's launcher. The loss of one is the loss of all. */
export class Cluster {
  /** Why it can run nothing more. */
  failure: string | undefined
  /** Complete once its hosts have arrived. */
  warnings: string[] = []

  readonly #request: ClusterRequest
  readonly #arrived: Promise<Host[]>
  readonly #folder = new TemporaryFolder('cluster-')
  readonly #gate = new Gate((socket) => this.#admit(socket))
  readonly #agents: { host: RemoteHost; dismiss: () => void }[] = []
  readonly #launchedWith = { ...process.env }
  readonly #suspendedAtStartMs = totalSuspendedMs()
  #settings: ClusterSettings | undefined
  #launcher: ProcessTree | undefined
  #onChange: () => void = () => {}

  constructor(request: ClusterRequest) {
    this.#request = request
    this.#arrived = this.#start().finally(() => this.#gate.close())
    this.#arrived.catch((error: unknown) => this.#fail(messageOf(error)))
  }

  /** For temporary files that every node must see. */
  get folder(): string {
    mkdirSync(this.#request.outputDir, { recursive: true })
    return this.#folder.under(this.#request.outputDir)
  }

  /** In order, once all have arrived. Rejects with the failure, if there has been one. */
  async hosts(): Promise<Host[]> {
    const hosts = await this.#arrived
    if (this.failure) throw new Error(this.failure)
    return hosts
  }

  async close(): Promise<void> {
    const isBusy = (): boolean => this.#agents.some(({ host }) => host.processes.size > 0)
    for (let waited = 0; isBusy() && waited < LEAVE_TIMEOUT_MS; waited += LOOK_EVERY_MS)
      await sleep(LOOK_EVERY_MS)
    const isSound = !this.failure
    this.#fail('The cluster has been closed.')
    const ended = this.#launcher?.ended ?? Promise.resolve()
    if (isSound) await pTimeout<unknown>(ended, { milliseconds: LEAVE_TIMEOUT_MS, message: false })
    this.#launcher?.kill()
    await pTimeout<unknown>(ended, { milliseconds: LEAVE_TIMEOUT_MS, message: false })
    this.#folder.remove()
  }

  async #start(): Promise<Host[]> {
    const { settings: given, startTimeoutMs } = this.#request
    const settings = given === 'slurm' ? await slurmCluster(process.env) : given
    const address = await chooseAddress(
      process.env.VITEST_NCCL_CLUSTER_ADDRESS?.trim() || settings.address,
    )
    this.#settings = settings
    const port = await this.#gate.open(address)
    const ticket: Ticket = {
      address,
      port,
      secret: this.#gate.secret.toString('hex'),
      cwd: process.cwd(),
      linkTimeoutMs: settings.linkTimeoutMs,
    }
    const ticketFile = join(this.folder, 'ticket.json')
    writeFileSync(ticketFile, JSON.stringify(ticket), { mode: 0o600 })

    const giveUp = (afterMs: number): void => {
      const cure = `The nodes must reach this machine at ${address}; if they are only slow, raise startTimeout.`
      this.#fail(`After ${afterMs}ms, ${this.#describeAbsence()}\n${cure}${this.#launcherOutput()}`)
    }
    let timer = setTimeout(() => {
      if (!existsSync(join(this.folder, BUILDING_FILE))) return giveUp(startTimeoutMs)
      this.#request.announce('A node is building the native addon, once.')
      timer = setTimeout(() => giveUp(startTimeoutMs + BUILD_TIMEOUT_MS), BUILD_TIMEOUT_MS)
    }, startTimeoutMs)
    this.#launch([
      ...settings.launcher,
      process.execPath,
      compiledFile('src/frontends/cli/main.js'),
      'agent',
      ticketFile,
    ])
    while (!this.failure && this.#agents.length < settings.count)
      await new Promise<void>((resolve) => {
        this.#onChange = resolve
      })
    clearTimeout(timer)
    rmSync(ticketFile, { force: true })
    if (this.failure) throw new Error(this.failure)

    const hosts = this.#agents
      .map(({ host }) => host)
      .sort((left, right) => compareAgents(left.hello, right.hello))
    const names = nameAgents(hosts.map(({ hello }) => hello))
    for (const [place, host] of hosts.entries()) host.name = names[place] ?? host.name
    this.warnings = await findUnusedGpus(
      hosts.map(({ hello }) => hello),
      this.#launchedWith,
    )
    return hosts
  }

  #launch(command: string[]): void {
    const program = { cwd: process.cwd(), preload: [] }
    const launcher = new ProcessTree(
      {
        reaper: this.#request.reaper,
        command,
        env:
          this.#request.settings === 'slurm'
            ? withoutTaskSettings(this.#launchedWith)
            : this.#launchedWith,
        hasTerminal: false,
        program,
      },
      { onMessage: () => {}, onLines: () => {} },
    )
    this.#launcher = launcher
    void launcher.ended.then((ending) => {
      const isStarting = this.#agents.length < (this.#settings?.count ?? 0)
      const absence = isStarting ? `, and ${this.#describeAbsence()}` : '.'
      this.#fail(
        `The launcher ${command[0]} ${describeEnd(ending)}${absence}${this.#launcherOutput()}`,
      )
    })
  }

  #admit(socket: TLSSocket): void {
    const { linkTimeoutMs, count } = this.#settings as ClusterSettings
    let host: RemoteHost | undefined
    const channel = new Channel(socket, linkTimeoutMs, {
      onMessage: (message) => link.receive(message),
      onLost: (...loss) => this.#onLost(host, ...loss),
    })
    const dismiss = (): void => {
      link.tell('leave')
      channel.close()
    }
    const hello = (facts: Hello): void => {
      if (this.failure || this.#agents.length === count) return dismiss()
      host = new RemoteHost(facts, link, this.#launchedWith, linkTimeoutMs)
      host.name = `node ${host.name}`
      this.#agents.push({ host, dismiss })
      if ((facts.total ?? count) > count)
        this.#fail(
          `The launcher started ${plural(facts.total ?? 0, 'agent')}, and the cluster has ${plural(count, 'node')}. Have it start one on each.`,
        )
      this.#onChange()
    }
    const link = new Link<ParentMethodsForAgent, AgentMethods>((message) => channel.post(message), {
      hello,
      message: (id, message) => host?.processes.get(id)?.events.onMessage(message),
      lines: (id, stream, text) => host?.processes.get(id)?.events.onLines(stream, text),
      ended: (id, result) => host?.processes.get(id)?.settle(result),
      announce: (message) => this.#request.announce(`On ${host?.name}, ${message}`),
    })
  }

  #onLost(host: RemoteHost | undefined, reason: string, code: LossCode): void {
    if (!host) return
    const suspendedMs = Math.round(totalSuspendedMs() - this.#suspendedAtStartMs)
    if (suspendedMs >= (this.#settings?.linkTimeoutMs ?? Infinity))
      return this.#fail(
        `The run itself was suspended for ${suspendedMs}ms, which is longer than linkTimeout, so the nodes took it for lost and killed their ranks.`,
      )
    const guess =
      code === 'silent'
        ? 'The node or the network to it is down, or it is frozen.'
        : 'Its agent was killed, or the scheduler ended the job.'
    this.#fail(
      `${host.name.replace(/^n/, 'N')} was lost: ${reason}. ${guess}${this.#launcherOutput()}`,
      host,
    )
  }

  /** Only the first failure counts, since a launcher answers it by ending the other agents. */
  #fail(reason: string, culprit?: RemoteHost): void {
    if (this.failure) return
    this.failure = reason
    for (const { host, dismiss } of this.#agents) {
      host.markLost(reason, host === culprit)
      dismiss()
    }
    this.#onChange()
  }

  #describeAbsence(): string {
    return describeAbsence(
      this.#settings as ClusterSettings,
      this.#agents.map(({ host }) => host.hello).sort(compareAgents),
    )
  }

  #launcherOutput(): string {
    const lines = this.#launcher?.lastOutput ?? []
    return lines.length > 0 ? `\nThe launcher's last output:\n${indent(lines.join('\n'))}` : ''
  }
}
