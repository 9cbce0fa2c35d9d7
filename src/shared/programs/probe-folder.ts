import {
  closeSync,
  copyFileSync,
  existsSync,
  mkdirSync,
  openSync,
  readdirSync,
  readFileSync,
  readSync,
  rmSync,
  statSync,
  writeFileSync,
} from 'node:fs'
import { join } from 'node:path'
import { readJunitFile } from '../parsers/junit.ts'
import { parseReleaseBanner, parseTransports } from '../parsers/nccl-log.ts'
import { parseCrashedThread } from '../parsers/python.ts'
import { describeLibraryFile } from '../machine/library.ts'
import { mappedNcclLibraries } from '../machine/processes.ts'
import { GrowingFile, KEPT_BYTES } from '../process/growing-file.ts'
import type { Crash, ProgramLibrary, ProgramReport, TorchRecord } from '../protocol/programs.ts'
import { messageOf } from '../text.ts'

/** The name of a rank's coverage data, in its folder. */
export const COVERAGE_DATA = 'coverage'
const WORTH_KEEPING = new RegExp(`^(nccl\\.|shrinks\\.|${COVERAGE_DATA})`)
const LARGEST_JUNIT_BYTES = 64 << 20
/** Two changes of a folder within this time may leave it with one timestamp. */
const COARSEST_TIMESTAMP_MS = 2000

type Feature =
  | 'watch-calls'
  | 'sanitize'
  | 'schedule'
  | 'outputs'
  | 'mpi-world'
  | 'no-event-lost'
  | `store-${'holder' | 'holder-gone' | `port-${string}` | `ranks-${string}`}`

/** What the start of one log says. */
interface LogHead {
  bytes: number
  banner: string | undefined
  transports: string[]
}

function readPart(path: string, position: number): Buffer {
  const [descriptor, part] = [openSync(path, 'r'), Buffer.alloc(KEPT_BYTES)]
  readSync(descriptor, part, { position })
  closeSync(descriptor)
  return part
}

/**
 * The folder in which a program's NCCL, library probe and Python probe write what they see. All
 * processes add to `libraries` and `torch`, and the other names end in a process's id.
 */
export class ProbeFolder {
  readonly folder: string
  readonly junitFile: string
  readonly #mapped = new Set<string>()
  readonly #lookedAt = new Set<number>()
  readonly #heads = new Map<string, LogHead>()
  #listing: { mtimeMs: number; names: string[] } | undefined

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
    return this.#list().flatMap((name) => {
      const pid = Number(/^nccl\.(\d+)\.log$/.exec(name)?.[1])
      return pid ? { pid, path: join(this.folder, name) } : []
    })
  }

  /** The processes that have a log, or output of their own. */
  get writers(): number[] {
    return this.#list().flatMap(
      (name) => Number(/^(?:nccl|stdout|stderr)\.(\d+)/.exec(name)?.[1]) || [],
    )
  }

  hasWritten(pid: number): boolean {
    return [`nccl.${pid}.log`, `stdout.${pid}`, `stderr.${pid}`].some((name) => this.has(name))
  }

  /** Removes what a process that has ended no longer needs. */
  tidy(pid: number): void {
    for (const name of ['stacks', 'ask', 'answers', 'stdout', 'stderr', 'rank', 'line'])
      if (name !== 'stacks' || !this.has(`crash.${pid}`))
        rmSync(join(this.folder, `${name}.${pid}`), { force: true })
  }

  /** The probes look for these files. */
  turnOn(feature: Feature, text = ''): void {
    writeFileSync(join(this.folder, feature), text)
  }

  has(name: string): boolean {
    return existsSync(join(this.folder, name))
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

  readCrash(pid: number): Crash | undefined {
    const trace = this.read(`crash.${pid}`)
    return trace ? { trace, stack: parseCrashedThread(this.read(`stacks.${pid}`)) } : undefined
  }

  readFacts(
    forced: string | undefined,
  ): Pick<ProgramReport, 'library' | 'transports' | 'torch' | 'groups'> {
    const records = this.#lines('torch').flatMap((line) => {
      try {
        return JSON.parse(line) as TorchRecord
      } catch {
        // A full disk has cut it short, which is reported by itself.
        return []
      }
    })
    const torch = records.find((record) => 'version' in record)
    const heads = this.logs.map(({ path }) => this.#readHead(path))
    const banners = heads.flatMap(({ banner }) => banner ?? [])
    return {
      library: this.#findLibrary(banners, forced, torch !== undefined),
      transports: [...new Set(heads.flatMap(({ transports }) => transports))],
      torch,
      groups: records.filter((record) => 'classes' in record),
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

  /** Copies the logs and the coverage data. Of a long log, only the start and the end are left. */
  keepIn(target: string): void {
    mkdirSync(target, { recursive: true })
    for (const name of readdirSync(this.folder).filter((each) => WORTH_KEEPING.test(each))) {
      const [from, to] = [join(this.folder, name), join(target, name)]
      const { size } = statSync(from)
      if (name.endsWith('.log') && size > 2 * KEPT_BYTES)
        writeFileSync(to, Buffer.concat([0, size - KEPT_BYTES].map((at) => readPart(from, at))))
      else copyFileSync(from, to)
    }
  }

  /** Only a failure makes a long run's calls worth keeping. */
  dropLongLogs(): void {
    for (const { path } of this.logs) if (statSync(path).size > KEPT_BYTES) rmSync(path)
  }

  /** It is asked after every case, and listing a folder takes several system calls. */
  #list(): string[] {
    const { mtimeMs } = statSync(this.folder)
    if (this.#listing?.mtimeMs === mtimeMs) return this.#listing.names
    const isSettled = Date.now() - mtimeMs > COARSEST_TIMESTAMP_MS
    const names = readdirSync(this.folder)
    this.#listing = isSettled ? { mtimeMs, names } : undefined
    return names
  }

  #readHead(path: string): LogHead {
    const bytes = Math.min(statSync(path).size, KEPT_BYTES)
    const known = this.#heads.get(path)
    if (known?.bytes === bytes) return known
    const log = new GrowingFile(path)
    const text = log.readNew(KEPT_BYTES)
    log.close()
    const head = { bytes, banner: parseReleaseBanner(text), transports: parseTransports(text) }
    this.#heads.set(path, head)
    return head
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

  read(name: string): string {
    try {
      return readFileSync(join(this.folder, name), 'utf8')
    } catch {
      return ''
    }
  }

  #lines(name: string): string[] {
    return this.read(name).split('\n').filter(Boolean)
  }
}
