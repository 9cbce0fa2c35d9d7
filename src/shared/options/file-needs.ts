const TAKES_A_GPU_FIXTURE =
  /\(\s*(?:\w+\s*,\s*)?\{[^{}]*\b(?:world|solo|device)\b[^{}]*\}\s*\)\s*=>/
/** Tests that may not run, and variables that the driver must not read before they are set. */
const MAY_SKIP_OR_SET_VARIABLES =
  /\.(?:skip|skipIf|runIf|todo|only)\b|\b(?:skip|todo)\s*:|\btags\b|@module-tag|CUDA_|stubEnv/

/** Whether a file's text alone shows that it will use a GPU. A wrong no costs only time. */
export function surelyNeedsGpu(source: string): boolean {
  const code = source.replace(/^\s*\/\/(?!.*@module-tag).*$/gm, '')
  return TAKES_A_GPU_FIXTURE.test(code) && !MAY_SKIP_OR_SET_VARIABLES.test(code)
}
