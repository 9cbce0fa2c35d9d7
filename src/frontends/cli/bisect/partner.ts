import { worldOf } from '../../../engine/report/circumstances.ts'
import type { Report, ReportedWorld } from '../../../engine/report/types.ts'
import type { FailedTask } from '../rerun/batches.ts'

function sharedAxes(left: ReportedWorld, right: ReportedWorld): number {
  const values = (world: ReportedWorld): string[] =>
    (world.setup.matrix?.axes ?? []).map(({ name, value }) => `${name}=${value}`)
  return values(left).filter((value) => values(right).includes(value)).length
}

/** The world on which a failure's test passed: in its own project, or else in the nearest of a matrix. */
export function findGoodWorld(
  good: Report,
  failure: FailedTask,
  badWorld: ReportedWorld,
): ReportedWorld | undefined {
  const { file, name, isTest } = failure
  const isBroken = (project: string): boolean =>
    good.errors.some(
      (error) => error.project === project && error.file === file && error.name === name,
    )
  const closeness = (world: ReportedWorld): number =>
    world.project === badWorld.project ? Number.MAX_SAFE_INTEGER : sharedAxes(world, badWorld)
  return good.tests
    .filter(
      (test) =>
        test.state === 'pass' &&
        test.file === file &&
        (isTest ? test.name === name : !isBroken(test.project)),
    )
    .flatMap((test) => worldOf(good, test.world) ?? [])
    .sort((left, right) => closeness(right) - closeness(left))[0]
}
