const LINES_KEPT = 24

/** The problems in a RAS status report, without its headings and blank lines. */
export function summarizeRas(report: string): string[] {
  const lines = report.split('\n').map((line) => line.trimEnd())
  const isHeading = (index: number): boolean =>
    /^=+$/.test(lines[index] ?? '') || /^=+$/.test(lines[index + 1] ?? '')
  const bodyFrom = (heading: RegExp): string[] => {
    const start = lines.findIndex((line, index) => heading.test(line) && isHeading(index))
    return start < 0
      ? []
      : lines.filter((line, index) => index > start && line !== '' && !isHeading(index))
  }
  const problems = bodyFrom(/^Errors/)
  if (problems.length > 0) {
    return problems.length > LINES_KEPT ? [...problems.slice(0, LINES_KEPT), '…'] : problems
  }
  return lines.some((line) => line.startsWith('Errors'))
    ? ['No errors or warnings: every rank answered, and their counts of collectives agree.']
    : lines.filter(Boolean).slice(0, LINES_KEPT)
}
