export interface PageRow {
  title: string
  state: string
  ranks: string[]
  /** Its place among the failures by cause. */
  cause: number | undefined
}

/** What the page hands to its script. Details are unpacked only when a test is opened. */
export interface PageData {
  rows: PageRow[]
  /** Each is a gzipped JSON array of escaped HTML, in base64. */
  chunks: string[]
  testsPerChunk: number
}
