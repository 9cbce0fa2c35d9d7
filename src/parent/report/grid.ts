import type { AxisFacts } from '../../shared/protocol/facts.ts'
import { groupBy } from '../../shared/ranks.ts'
import { countTests } from './digest.ts'
import type { Report, ReportedTest } from './types.ts'

export interface GridCell {
  state: 'pass' | 'fail' | 'skip'
  text: string
}

/** A matrix's results: a column for each value of its last axis, and a row for each mix of the others. */
export interface Grid {
  title: string
  columns: string[]
  rows: { label: string; cells: GridCell[] }[]
  /** The tests that fail in some projects and pass in others. */
  split: { title: string; states: Map<string, ReportedTest['state']> }[]
  projects: string[]
}

function labelOf(axes: AxisFacts[]): string {
  return axes.map(({ name, value }) => `${name}=${value}`).join(' ')
}

function cellFor(report: Report, project: string | undefined): GridCell {
  const isOwn = (entry: { project: string }): boolean => entry.project === project
  const tests = report.tests.filter(isOwn)
  const errors = report.errors.filter(isOwn).length
  const has = (state: string): boolean => tests.some((test) => test.state === state)
  const counts = tests.length > 0 ? [countTests({ tests })] : []
  if (errors > 0)
    return { state: 'fail', text: [...counts, `${errors} failed outside tests`].join(', ') }
  return {
    state: has('fail') ? 'fail' : has('pass') ? 'pass' : 'skip',
    text: counts[0] ?? 'not run',
  }
}

function findSplit({ tests }: Report, projects: string[]): Grid['split'] {
  const own = tests.filter(({ project }) => projects.includes(project))
  return groupBy(own, ({ file, name }) => `${file}\0${name}`)
    .filter((runs) => ['pass', 'fail'].every((state) => runs.some((run) => run.state === state)))
    .map((runs) => ({
      title: `${runs[0].file} > ${runs[0].name}`,
      states: new Map(runs.map(({ project, state }) => [project, state])),
    }))
}

export function drawGrids(report: Report): Grid[] {
  if (!report.worlds.some(({ setup }) => setup.matrix)) return []
  const byName = new Intl.Collator('en', { numeric: true })
  const members = groupBy(report.worlds, ({ project }) => project)
    .flatMap(([{ project, setup }]) => (setup.matrix ? { project, ...setup.matrix } : []))
    .sort((left, right) => byName.compare(left.project, right.project))
  return groupBy(members, ({ name, axes }) =>
    JSON.stringify([name, axes.map((axis) => axis.name)]),
  ).map((matrix) => {
    const columns = [...new Set(matrix.map(({ axes }) => labelOf(axes.slice(-1))))].sort(
      byName.compare,
    )
    const rows = groupBy(matrix, ({ axes }) => labelOf(axes.slice(0, -1))).map((row) => ({
      label: labelOf(row[0].axes.slice(0, -1)),
      cells: columns.map((column) =>
        cellFor(report, row.find(({ axes }) => labelOf(axes.slice(-1)) === column)?.project),
      ),
    }))
    const projects = matrix.map(({ project }) => project)
    const title = `Matrix${matrix[0].name && ` ${matrix[0].name}`}`
    return { title, columns, rows, projects, split: findSplit(report, projects) }
  })
}

export function markCell({ state, text }: GridCell): string {
  return `${{ pass: '✓', fail: '✗', skip: '–' }[state]} ${text}`
}
