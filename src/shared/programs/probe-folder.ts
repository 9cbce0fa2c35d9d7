import { mkdirSync, readdirSync, readFileSync, rmSync, statSync } from 'node:fs'
import { join } from 'node:path'
import { readJunitFile } from '../parsers/junit.ts'
import { CallReader } from '../parsers/nccl-calls.ts'
import { parseReleaseBanner, parseTransports } from '../parsers/nccl-log.ts'
import { parseCrashedThread, parseStackDump } from '../parsers/python.ts'
import { describeLibraryFile } from '../probes/library.ts'
import { mappedNcclLibraries, mayHandle } from '../probes/processes.ts'
import { GrowingFile } from '../process/growing-file.ts'
import { setTimeout } from '../process/real-timers.ts'
import type {
  LoggedCalls,
  ProgramLibrary,
  ProgramReport,
  TorchFacts,
} from '../protocol/programs.ts'
import type { PythonFrame, PythonStacks } from '../protocol/python.ts'
import { messageOf } from '../text.ts'

/** python/_vitest_nccl/probe.py has the same number. */
const STACK_SIGNAL = 60
/** The name of a rank's coverage data, in its folder. */
export const COVERAGE_DATA = 'coverage'
const STACK_WAIT_MS = 1000
const LOOK_EVERY_MS = 10
const MOST_STACKS = 16
const LARGEST_JUNIT_BYTES = 64 << 20
/** The start of a log has the release and the links. */
const LOG_HEAD_BYTES = 4 << 20

type ProbeRecord = TorchFacts | { name: string; ranks: number[]; chain: string[] }

/** The folder in which a program's NCCL, library probe and Python probe write what they saw. */
export class ProbeFolder {
  readonly folder: string
  readonly junitFile: string
  readonly #mapped = new Set<string>()
  readonly #lookedAt = new Set<number>()

  constructor(folder: string) {
    this.folder = folder
    this.junitFile = join(folder, 'junit.xml')
    mkdirSync(folder, { recursive: true })
  }

  /** In the form of NCCL_DEBUG_FILE. */
  get logPattern(): string {
    return join(this.folder.replaceAll('%', '%%'), 'nccl.%p.log')
  }

  get logs(): { pid: number; path: string }[] {
    return readdirSync(this.folder).flatMap((name) => {
      const pid = Number(/^nccl\.(\d+)\.log$/.exec(name)?.[1])
      return pid ? { pid, path: join(this.folder, name) } : []
    })
  }

  /** The library probe misses a library that a process opens and then dies with. */
  lookAtLoggers(): void {
    this.lookAt(this.logs.map(({ pid }) => pid).filter((pid) => !this.#lookedAt.has(pid)))
  }

  lookAt(pids: number[]): void {
    for (const pid of pids) {
      this.#lookedAt.add(pid)
      for (const path of mappedNcclLibraries(pid)) this.#mapped.add(path)
    }
  }

  /** `family` is the program's live processes. Only those that run the Python probe are signalled. */
  async dumpStacks(family: number[]): Promise<PythonStacks[]> {
    const pythons = new Set(this.#lines('pythons').map(Number))
    const stacks: PythonStacks[] = []
    for (const pid of family
      .filter((each) => pythons.has(each) && mayHandle(each, STACK_SIGNAL))
      .slice(0, MOST_STACKS))
      stacks.push(await this.#dumpStack(pid))
    return stacks.filter(({ main }) => main.length > 0)
  }

  /** Where a Python that has had `report_crashes` called stood when a fatal signal came. */
  readCrash(): PythonFrame[] {
    const name = readdirSync(this.folder).find((each) => each.startsWith('crash.'))
    return name ? parseCrashedThread(this.#read(name)) : []
  }

  readFacts(
    forced: string | undefined,
  ): Pick<ProgramReport, 'library' | 'transports' | 'torch' | 'groups'> {
    const records = this.#lines('torch').flatMap((line) =>
      line.endsWith('}') ? (JSON.parse(line) as ProbeRecord) : [],
    )
    const torch = records.find((record) => 'version' in record)
    const heads = this.logs.map(({ path }) => {
      const log = new GrowingFile(path)
      const head = log.readNew(LOG_HEAD_BYTES)
      log.close()
      return head
    })
    const banners = heads.flatMap((head) => parseReleaseBanner(head) ?? [])
    return {
      library: this.#findLibrary(banners, forced, torch !== undefined),
      transports: heads.flatMap(parseTransports),
      torch,
      groups: records.flatMap((record) => {
        if (!('chain' in record)) return []
        const [type = '', ...wraps] = record.chain
        return { name: record.name, ranks: record.ranks, backend: { type, wraps } }
      }),
    }
  }

  readCases(): ProgramReport['cases'] {
    const bytes = statSync(this.junitFile, { throwIfNoEntry: false })?.size
    if (bytes === undefined) return 'wrote no JUnit file'
    if (bytes > LARGEST_JUNIT_BYTES) return 'wrote a JUnit file over the limit of 64 MiB'
    try {
      return readJunitFile(this.junitFile)
    } catch (error) {
      return `wrote a JUnit file that cannot be read: ${messageOf(error)}`
    }
  }

  readCalls(): Omit<LoggedCalls, 'rank'>[] {
    return this.logs.flatMap(({ path }) => {
      const [log, reader] = [new GrowingFile(path), new CallReader()]
      for (let lines = log.readNew(); lines; lines = log.readNew()) reader.read(lines)
      log.close()
      return reader.calls ?? []
    })
  }

  /** A long run logs hundreds of MiB of calls, which only a failure makes worth keeping. */
  dropLongLogs(): void {
    for (const { path } of this.logs) if (statSync(path).size > LOG_HEAD_BYTES) rmSync(path)
  }

  /**
   * NCCL's own banner says which release ran. Without one, a copy other than the forced one counts
   * against the program, unless it is PyTorch, which opens its own and then calls the forced one.
   */
  #findLibrary(
    banners: string[],
    forced: string | undefined,
    isTorch: boolean,
  ): ProgramLibrary | undefined {
    const copies = [...new Set([...this.#lines('libraries'), ...this.#mapped])].map(
      describeLibraryFile,
    )
    const own = copies.find(({ path }) => path === forced)
    const version = banners.find((banner) => banner !== own?.version)
    if (version) return copies.find((copy) => copy.version === version) ?? { path: '', version }
    const isForcedInUse = own && (banners.length > 0 || isTorch)
    return isForcedInUse ? own : (copies.find((copy) => copy !== own) ?? own)
  }

  async #dumpStack(pid: number): Promise<PythonStacks> {
    const start = this.#read('stacks').length
    try {
      process.kill(pid, STACK_SIGNAL)
    } catch {
      return parseStackDump('')
    }
    // The dump comes in many small writes, and has no mark at its end.
    let dump = ''
    for (let waited = 0, quiet = 0; waited < STACK_WAIT_MS && quiet < 3; waited += LOOK_EVERY_MS) {
      await new Promise((resolve) => setTimeout(resolve, LOOK_EVERY_MS))
      const latest = this.#read('stacks').slice(start)
      quiet = latest === dump && latest.endsWith('\n') ? quiet + 1 : 0
      dump = latest
    }
    return parseStackDump(dump)
  }

  #read(name: string): string {
    try {
      return readFileSync(join(this.folder, name), 'utf8')
    } catch {
      return ''
    }
  }

  #lines(name: string): string[] {
    return this.#read(name).split('\n').filter(Boolean)
  }
}
