import type { AxisFacts } from '../../shared/protocol/facts.ts'
import { groupBy, type NonEmpty } from '../../shared/ranks.ts'
import { countTests } from './digest.ts'
import type { Place, Report, ReportedTest } from './types.ts'

export interface GridCell {
  project: string | undefined
  state: 'pass' | 'fail' | 'skip'
  /** One for each lane. */
  lines: string[]
}

const WORST_FIRST: GridCell['state'][] = ['fail', 'pass', 'skip']

/** A matrix's results: a column for each value of its last axis, and a row for each mix of the others. */
export interface Grid {
  title: string
  columns: string[]
  rows: { label: string; cells: GridCell[] }[]
  /** The runs of each test that fails in some projects or lanes, and passes in others. */
  split: NonEmpty<ReportedTest>[]
}

function labelOf(axes: AxisFacts[]): string {
  return axes.map(({ name, value }) => `${name}=${value}`).join(' ')
}

function resultIn(
  report: Report,
  isOwn: (entry: Place) => boolean,
): Pick<GridCell, 'state'> & { text: string } {
  const tests = report.tests.filter(isOwn)
  const errors = report.errors.filter(isOwn).length
  const has = (state: string): boolean => tests.some((test) => test.state === state)
  const counts = [
    ...(tests.length > 0 ? [countTests({ tests })] : []),
    ...(errors > 0 ? [`${errors} failed outside tests`] : []),
  ]
  return {
    state: errors > 0 || has('fail') ? 'fail' : has('pass') ? 'pass' : 'skip',
    text: counts.join(', '),
  }
}

/** After a merge of lanes it has each lane's result, and the state of the worst. */
function cellFor(report: Report, project: string | undefined): GridCell {
  const own = [...report.errors, ...report.tests].filter((entry) => entry.project === project)
  const results = [...new Set(own.map(({ lane }) => lane))]
    .sort((left = '', right = '') => left.localeCompare(right))
    .map((lane) => {
      const { state, text } = resultIn(
        report,
        (entry) => entry.project === project && entry.lane === lane,
      )
      return { state, text: lane ? `${text} in lane ${lane}` : text }
    })
    .sort((left, right) => WORST_FIRST.indexOf(left.state) - WORST_FIRST.indexOf(right.state))
  return {
    project,
    state: results[0]?.state ?? 'skip',
    lines:
      results.length > 0
        ? results.map(markResult)
        : [markResult({ state: 'skip', text: 'not run' })],
  }
}

function findSplit({ tests }: Report, projects: string[]): Grid['split'] {
  const own = tests.filter(({ project }) => projects.includes(project))
  return groupBy(own, ({ file, name }) => `${file}\0${name}`).filter((runs) =>
    ['pass', 'fail'].every((state) => runs.some((run) => run.state === state)),
  )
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
    return { title, columns, rows, split: findSplit(report, projects) }
  })
}

function markResult({ state, text }: Pick<GridCell, 'state'> & { text: string }): string {
  return `${{ pass: '✓', fail: '✗', skip: '–' }[state]} ${text}`
}
