// How `vitest-nccl status` reaches a run: by a socket in a folder that only the run's user can enter.

import { once } from 'node:events'
import { existsSync, readdirSync, rmSync, writeFileSync } from 'node:fs'
import { connect, createServer } from 'node:net'
import { hostname } from 'node:os'
import { join } from 'node:path'
import { text } from 'node:stream/consumers'
import { DEFAULT_OUTPUT_DIR } from '../../shared/options/types.ts'
import { TemporaryFolder } from '../../shared/process/temporary-folder.ts'
import { readTextFile } from '../../shared/text-file.ts'
import { messageOf } from '../../shared/text.ts'
import { type PlacedSnapshot, takeSnapshots } from '../world/live-worlds.ts'

/** In the run's folder, for as long as the run lasts. */
const ADDRESS_FILE = 'status.json'
/** Not TMPDIR, which may be too long for a socket's path. */
const SOCKETS = '/tmp'
/** The run itself answers within two seconds. */
const ANSWER_TIMEOUT_MS = 5000

interface Address {
  host: string
  pid: number
  socket: string
}

export interface RunStatus extends Pick<Address, 'pid' | 'host'> {
  folder: string
  running: PlacedSnapshot[]
}

/** Returns the function that stops answering. A run that cannot be asked goes on all the same. */
export function serveStatus(runFolder: string): () => void {
  const folder = new TemporaryFolder('vitest-nccl-status-')
  const server = createServer((connection) => {
    connection.on('error', () => {}).unref()
    void takeSnapshots(false).then((running) => connection.end(JSON.stringify(running)))
  })
  try {
    const address: Address = {
      host: hostname(),
      pid: process.pid,
      socket: join(folder.under(SOCKETS), 'socket'),
    }
    server
      .on('error', () => {})
      .listen(address.socket)
      .unref()
    writeFileSync(join(runFolder, ADDRESS_FILE), JSON.stringify(address))
  } catch {
    // `status` then says that it finds no run.
  }
  return () => {
    server.close()
    folder.remove()
    rmSync(join(runFolder, ADDRESS_FILE), { force: true })
  }
}

/** The folders of the runs that have not finished, under a project, its outputDir or one run's folder. */
export function findRunFolders(given: string): string[] {
  const runs = [join(given, 'runs'), join(given, DEFAULT_OUTPUT_DIR, 'runs')]
    .filter((folder) => existsSync(folder))
    .flatMap((folder) =>
      readdirSync(folder)
        .sort()
        .map((name) => join(folder, name)),
    )
  return [given, ...runs].filter((folder) => existsSync(join(folder, ADDRESS_FILE)))
}

function explain(error: unknown, { pid }: Address): string | undefined {
  const { code } = error as NodeJS.ErrnoException
  if (code === 'ENOENT' || code === 'ECONNREFUSED') return undefined
  if (code === 'EACCES') return "is another user's, and only that user can ask it"
  return code === 'ABORT_ERR'
    ? `gave no answer in ${ANSWER_TIMEOUT_MS}ms. Its process, ${pid}, may be suspended`
    : `gave no answer: ${messageOf(error)}`
}

/** Resolves to nothing if the run was killed or has just ended, and to a sentence if it cannot be asked. */
export async function askStatus(folder: string): Promise<RunStatus | string | undefined> {
  let address: Address = { host: hostname(), pid: 0, socket: '' }
  try {
    address = JSON.parse(readTextFile(join(folder, ADDRESS_FILE))) as Address
    const { host, pid, socket } = address
    if (host !== hostname()) return `The run in ${folder} was started on ${host}. Ask it there.`
    const connection = connect({ path: socket, signal: AbortSignal.timeout(ANSWER_TIMEOUT_MS) })
    await once(connection, 'connect')
    const answer = await text(connection)
    return answer
      ? { folder, host, pid, running: JSON.parse(answer) as PlacedSnapshot[] }
      : undefined
  } catch (error) {
    const reason = explain(error, address)
    return reason && `The run in ${folder} ${reason}.`
  }
}
