import { randomUUID } from 'node:crypto'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { makePortFolders } from '../../engine/placement/private-ports.ts'
import { WorldLease } from '../../engine/placement/world-lease.ts'
import {
  countWorkers,
  measureCapacity,
  type WorkerCount,
} from '../../engine/schedule/worker-count.ts'
import { planWorld } from '../../engine/world/world-plan.ts'
import { TemporaryFolder } from '../../shared/process/temporary-folder.ts'
import type { WorkersFacts } from '../../shared/protocol/facts.ts'
import { plural } from '../../shared/text.ts'
import type { SessionRequest } from './session.ts'

/** How many of the workers that share a set of GPUs take the longest cases. */
const MOST_IN_LONG_CASES = 2

/** What sets each worker's worlds apart: their GPUs, ports, temporary folders and xdist's variables. */
export class WorkerPlaces {
  readonly count: number
  readonly warnings: string[]

  readonly #sets: number
  readonly #isAskedFor: boolean
  readonly #runId = randomUUID().replaceAll('-', '')
  readonly #folder = new TemporaryFolder('vitest-nccl-workers-')
  readonly #leases: WorldLease[] = []
  #ports: string[] | undefined

  /** With no `counted`, there is one worker, which the suite does not see as one. */
  constructor(counted: WorkerCount | undefined) {
    const { count = 1, sets = 1, limit } = counted ?? {}
    this.count = count
    this.warnings = limit ? [`Only ${plural(count, 'worker')} ran, because ${limit}.`] : []
    this.#sets = sets
    this.#isAskedFor = counted !== undefined
  }

  /** `most` is what pytest's own options allow. It rejects if no world can be planned. */
  static async plan(
    { world, size, pytest }: SessionRequest,
    most: Pick<WorkerCount, 'count' | 'limit'> = { count: Infinity },
  ): Promise<WorkerPlaces> {
    const {
      sharing,
      pytest: { workers },
    } = world.settings
    if (workers === undefined || world.isListing) return new WorkerPlaces(undefined)
    const plan = await planWorld(
      { ...world, per: pytest.per, makeLogFolder: () => undefined },
      size,
    )
    const counted = countWorkers(workers, plan, sharing !== 'never', measureCapacity())
    const fewer = most.count < counted.count && { ...most, count: Math.max(1, most.count) }
    return new WorkerPlaces({ ...counted, ...fewer })
  }

  /** For a run in which this many have started. */
  describe(count: number): WorkersFacts {
    return { count, sharesGpus: count > this.#sets }
  }

  /**
   * The longest cases go first, so that none is left for the end. But on one GPU they spin through
   * each other's time slices while the cores idle, so the other workers there take the shortest.
   */
  chooseCases(index: number): 'longest' | 'shortest' {
    return index < MOST_IN_LONG_CASES * this.#sets ? 'longest' : 'shortest'
  }

  /** The worker's own request, whose lease its session must release. */
  assign(request: SessionRequest, index: number): SessionRequest {
    const earlier = this.#leases[index % this.#sets]
    const lease = earlier && !earlier.isReleased ? earlier.share() : new WorldLease()
    this.#leases[index % this.#sets] = lease
    if (!this.#isAskedFor) return { ...request, lease }
    // On a cluster, every node must see it.
    const folder = this.#folder.under(request.world.sharedFolder ?? tmpdir())
    this.#ports ??= this.count > 1 ? makePortFolders(folder, this.count) : []
    const id = `gw${index}`
    const variables = {
      PYTEST_XDIST_WORKER: id,
      PYTEST_XDIST_WORKER_COUNT: `${this.count}`,
      PYTEST_XDIST_TESTRUNUID: this.#runId,
      VITEST_NCCL_PORTS: this.#ports[index],
    }
    const worker = { id, baseTemp: join(folder, 'pytest'), variables }
    return { ...request, lease, pytest: { ...request.pytest, worker } }
  }

  /** Once all the workers' processes are gone. */
  remove(): void {
    this.#folder.remove()
  }
}
