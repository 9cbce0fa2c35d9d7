/** Read by loaders, interpreters, shells and tools, whatever their value. */
const STEERS_A_PROGRAM =
  /^(LD_|NODE_|NPM_|PYTHON(?!HASHSEED$)|PYTEST_|PERL|RUBY|JAVA|BASH|GCONV|GLIBC_|OPENSSL|GIT_|VITE|OMPI_|PMIX_|SLURM_|XDG_|CONDA_|(ENV|SHELL|CC|CXX|NVCC|EDITOR|VISUAL|PAGER|BROWSER|VIRTUAL_ENV|NCCL_COMM_ID)$)/i
/** Names a file to load, run or write, or a place to connect to. */
const NAMES_A_THING =
  /PLUGIN|PATH|LIB|FILE|DIR|HOME|ROOT|CMD|COMMAND|EXEC|PRELOAD|INJECT|OPTIONS|OPTS|FLAGS|MODULE|IMPORT|SCRIPT|ADDR|PROXY|URL|HOST$/i
const SWITCH = /^(-?\d*|none|true|false)$/i
const PLAIN_WORD = /^(?!.*\.(so|[cm]?js|py|sh|node)\b)[\w^=][\w.,:;=^+-]*$/

/**
 * Whether setting this variable could make a process load code or touch a file. It errs on the
 * side of yes: anything but a number or a plain word counts.
 */
export function mayLoadCode(name: string, value: string): boolean {
  if (!/^\w+$/.test(name) || STEERS_A_PROGRAM.test(name)) return true
  return !SWITCH.test(value) && (NAMES_A_THING.test(name) || !PLAIN_WORD.test(value))
}
