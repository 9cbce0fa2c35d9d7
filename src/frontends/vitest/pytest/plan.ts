// What a pytest file of a Vitest project runs on.

import { tmpdir } from 'node:os'
import { dirname } from 'node:path'
import type { TestProject } from 'vitest/node'
import {
  defaultPer,
  planPytest,
  type PytestPlan,
  readWorldComments,
} from '../../../drivers/pytest/plan.ts'
import type { FileRecord } from '../../../engine/report/file-record.ts'
import { leaveOut } from '../../../engine/verdicts/selection.ts'
import type { WorldRequest } from '../../../engine/world/world-plan.ts'
import { isRerun } from '../../../shared/options/overrides.ts'
import type { FilePlan, ProjectSetup } from '../../../shared/options/project.ts'
import type { Per, Settings } from '../../../shared/options/types.ts'
import type { FileReporter } from '../file-reporter.ts'
import { RunState } from '../run-state.ts'
import { type PytestFileJob, PytestFileRun } from './file-run.ts'
import { PytestOutputs } from './outputs.ts'
import { refuseRelated } from './python-files.ts'
import { SharedSession } from './sessions.ts'
import type { FileFilters, TreeSetting } from './task-tree.ts'
import { chosenTimeout } from './timeout.ts'

interface PytestFilePlan extends FilePlan {
  per: Per
  warnings: string[]
}

/** Throws if one of the file's comments is wrong. */
function planPytestFile(setup: ProjectSetup, file: string): PytestFilePlan {
  const { per = defaultPer(setup.settings), size, warnings } = readWorldComments(file)
  return { ...setup.planFile(size), per, warnings }
}

/** Equal for files that can share a session. Nothing, for one that cannot run. */
function describeNeeds(setup: ProjectSetup, file: string): string | undefined {
  try {
    const { per, size, isWhollyLeftOut } = planPytestFile(setup, file)
    return `${per} ${size} ${isWhollyLeftOut}`
  } catch {
    return undefined
  }
}

/** `cacheFolder` takes the place of pytest's own, so that nothing is written into the project. */
function planSession(
  project: TestProject,
  settings: Settings,
  per: Per,
  files: string[],
  cacheFolder: string,
): PytestPlan {
  const plan = planPytest(settings, { root: project.config.root, paths: files, per })
  // pytest takes a bracket for the start of a parameter, so such a file is reached by its folder.
  const paths = files.map((file) =>
    file.includes('[') ? dirname(file.replace(/\[.*/s, '_')) : file,
  )
  return {
    ...plan,
    args: [...new Set(paths), ...plan.args, '-o', `cache_dir=${cacheFolder}`],
    timeoutMs: chosenTimeout(project),
  }
}

export interface PytestFileRequest {
  project: TestProject
  setup: ProjectSetup
  filters: FileFilters
  config: TreeSetting['config']
  /** None when tests are only being listed. */
  record: FileRecord | undefined
  reporter: FileReporter
  describeWorld(plan: FilePlan): Promise<WorldRequest>
}

export function makePytestFileRun(request: PytestFileRequest): PytestFileRun {
  const { project, setup, filters, config, record, reporter } = request
  const { filepath: file } = filters
  const { settings } = setup
  const run = RunState.of(project.vitest)
  const plan = (): PytestFilePlan => planPytestFile(setup, file)
  const separator = project.vitest.version.startsWith('4.') ? ' ' : ' > '
  const job: PytestFileJob = {
    file,
    root: project.config.root,
    outputDir: run.outputDir,
    reporter,
    allowance: run.allowance,
    tree: { filters, config, separator, seed: config.sequence.seed ?? run.seed },
    isListing: !record,
    select: (tasks) => {
      const own = plan()
      record?.warnings.push(...own.warnings.map((warning) => `${record.setting.file}:${warning}`))
      return leaveOut(tasks, (tags) => own.leftOut(tags))
    },
    prepare: async (files) => {
      // Vitest 5 runs a file that it has failed to load.
      refuseRelated(project, file)
      const own = plan()
      const pytest = planSession(project, settings, own.per, files, run.temporary.under(tmpdir()))
      return { size: own.size, pytest, world: await request.describeWorld(own) }
    },
    onDeselected: (nodeIds) => {
      for (const nodeId of nodeIds) run.current?.record.deselected.add(nodeId)
    },
    onOptions: ({ junitFile, hasCoverage, values }, logFolder) => {
      if (!run.current || isRerun()) return
      const outputs = PytestOutputs.of(run.current)
      reporter.maxfail = Number(values.maxfail ?? 0)
      if (junitFile) outputs.addJunit(junitFile)
      if (hasCoverage && logFolder) outputs.addCoverage(logFolder, project.config.root, settings)
    },
    warn: (warning) => record?.warnings.push(warning),
  }
  const isShared = record && !project.config.isolate
  const shared = isShared
    ? run.sessions.find(project, file, (each) => describeNeeds(setup, each) ?? each)
    : new SharedSession([], () => {})
  return new PytestFileRun(job, shared)
}
