import { resolve } from 'node:path'
import { endForkServers } from '../drivers/pytest/fork-servers.ts'
import type { Cluster, ClusterRequest } from '../engine/cluster/cluster.ts'
import { checkIsShared } from '../engine/cluster/shared-files.ts'
import { localHost } from '../engine/placement/host.ts'
import { reportError } from '../engine/report/entries.ts'
import { FileRecord } from '../engine/report/file-record.ts'
import { appendJobSummary } from '../engine/report/job-summary.ts'
import { describeSettings, runFailure } from '../engine/report/reproduce.ts'
import { StoredRun } from '../engine/report/stored-run.ts'
import { summarize } from '../engine/report/terminal.ts'
import type { Report, WorldSetup } from '../engine/report/types.ts'
import { bareRequest, type WorldRequest } from '../engine/world/world-plan.ts'
import { ensureBinaries } from '../shared/addon/ensure.ts'
import { maskArguments } from '../shared/known-secrets.ts'
import { type CommandLine, commandSettings } from '../shared/options/command.ts'
import { defaultStartTimeout, findStrayVariables } from '../shared/options/resolve.ts'
import { DEFAULT_OUTPUT_DIR, type Per, type Settings } from '../shared/options/types.ts'
import { findCommit } from '../shared/machine/commit.ts'
import type { Verdict } from '../shared/protocol/verdicts.ts'
import { announce } from './process.ts'

/** Most runs have none, and need not load TLS. */
async function startCluster(request: ClusterRequest): Promise<Cluster> {
  return new (await import('../engine/cluster/cluster.ts')).Cluster(request)
}

/** The report of a run that has no Vitest and no config: that of pytest, or of `vitest-nccl launch`. */
export class CommandRun {
  readonly settings: Settings
  readonly stored: StoredRun

  readonly #line: CommandLine
  readonly #words: string[]
  readonly #surveyed: Promise<void>
  #isWritten = false
  #cluster: Promise<Cluster> | undefined

  /** `words` are the whole command, as the user could run it again. */
  constructor(line: CommandLine, words: string[]) {
    this.#line = line
    this.#words = words
    this.settings = commandSettings(line)
    this.stored = new StoredRun(this.settings.outputDir ?? resolve(DEFAULT_OUTPUT_DIR), '')
    const { record } = this.stored
    record.warnings.push(...findStrayVariables(process.env))
    this.#surveyed = findCommit(process.cwd()).then((commit) => {
      record.commit = commit
    })
  }

  /** `name` is what the folder of each world's logs is called after, if it is to have one. */
  async describeWorld(name: string | undefined): Promise<WorldRequest> {
    const { settings } = this
    const binaries = await ensureBinaries(announce)
    // A listing runs nothing, and an editor asks for one outside any job.
    if (name && settings.cluster)
      this.#cluster ??= startCluster({
        settings: settings.cluster,
        reaper: binaries.reaper,
        outputDir: this.stored.folder.outputDir,
        startTimeoutMs: settings.startTimeout ?? defaultStartTimeout(1),
        announce,
      })
    const cluster = await this.#cluster
    const hosts = (await cluster?.hosts()) ?? [localHost(binaries, announce)]
    this.stored.record.warnings.push(...(cluster?.warnings ?? []))
    return {
      ...bareRequest(settings, hosts, name ?? ''),
      sharedFolder: cluster?.folder,
      isDebugging: settings.debugRank !== undefined,
      makeLogFolder: () => name && this.stored.folder.makeLogFolder(name),
    }
  }

  /** Rejects if a node of the cluster lacks one of these files, or has another copy. */
  async checkIsShared(files: string[]): Promise<void> {
    const hosts = await (await this.#cluster)?.hosts()
    if (hosts) await Promise.all(files.map((file) => checkIsShared(hosts, file)))
  }

  /** Ends the cluster's agents, if there are any. */
  async leaveCluster(): Promise<void> {
    const cluster = await this.#cluster
    if (cluster) await endForkServers()
    await cluster?.close()
  }

  /** `own` has what only one of the commands has. */
  recordFile(
    file: string,
    own: Pick<WorldSetup, 'pytest'> & {
      per: Per
      program?: string[]
      pytestCommand?: string[] | undefined
    },
  ): FileRecord {
    const { per, program, pytest, pytestCommand } = own
    const { stored } = this
    const command = {
      per,
      timeoutSeconds: this.#line.timeoutSeconds ?? null,
      ...(program && { program: maskArguments(program) }),
      ...(this.settings.cluster === 'slurm' && { cluster: 'slurm' as const }),
    }
    const record = new FileRecord({
      project: '',
      file,
      setup: {
        root: '',
        config: null,
        projectRoot: '',
        lane: null,
        seed: 0,
        shufflesTests: false,
        ...describeSettings(this.settings),
        matrix: null,
        ...(pytest && { pytest }),
        command,
      },
      pytestCommand,
      isFromConfig: () => false,
      makeLogFolder: () => stored.folder.makeLogFolder(file),
      onChange: () => stored.scheduleCheckpoint(),
    })
    stored.record.files.push(record)
    return record
  }

  /** For what belongs to no file. */
  fail({ cause, errors }: Pick<Verdict, 'cause' | 'errors'>): void {
    const failure = { cause: cause ?? null, errors: errors.map(reportError) }
    this.stored.record.errors.push(runFailure(this.#words, failure))
  }

  /** Writes the report, and prints the summary. Says whether the report could be written. */
  async finish(status: Report['status']): Promise<boolean> {
    await this.#surveyed
    return this.#write(status)
  }

  /** For a second signal. The reapers end the ranks as this process goes. */
  abandon(exitStatus: number): never {
    if (!this.#isWritten) this.#write('interrupted')
    return process.exit(exitStatus)
  }

  #write(status: Report['status']): boolean {
    this.#isWritten = true
    const { report, outcome } = this.stored.finish(status)
    // Standard output may be holding JSON or XML.
    console.error(summarize(report, [outcome, ...appendJobSummary(report)]))
    return report.status === status
  }
}
