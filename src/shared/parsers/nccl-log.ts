/** The kinds of link in these lines, without device numbers: `NET/Socket`, `NET/IB/GDRDMA`, `P2P/CUMEM`. */
export function parseTransports(log: string): string[] {
  const links = Array.from(
    log.matchAll(/NCCL INFO (?:Channel|CollNet) .* via (\w+)\/([^/\n]+)(.*)/g),
  )
  const names = links.map(([, family, kind = '', rest = '']) => {
    const extra = ['GDRDMA', 'MNNVL'].filter((word) => rest.includes(`/${word}`))
    return [family, kind.replace(/ comm 0x.*/, '').trim(), ...extra].join('/')
  })
  // NVLS has no line for each link. This one comes as its buffers are made, at its first use.
  return [...new Set([...names, ...(log.includes('NCCL INFO NVLS comm ') ? ['NVLS'] : [])])].sort()
}

/** Whether the last communicator made in these lines spans nodes by NVLink, if they say. */
export function parseMnnvl(log: string): boolean | undefined {
  const flag = Array.from(log.matchAll(/NCCL INFO comm \S+ rank \d+ nRanks .* MNNVL (\d+)/g)).at(
    -1,
  )?.[1]
  return flag === undefined ? undefined : flag !== '0'
}

/** The levels of NCCL_DEBUG, from the quietest. */
export const LOG_LEVELS = ['VERSION', 'WARN', 'ATTN', 'INFO', 'ABORT', 'TRACE']

/** What NCCL would have printed at `level`, out of a log that it wrote at INFO or above. */
export function filterLog(log: string, level: string): string {
  const verbosity = LOG_LEVELS.indexOf(level)
  if (verbosity >= LOG_LEVELS.indexOf('INFO')) return log
  const isShown = (line: string): boolean =>
    LOG_LEVELS.slice(1, verbosity + 1).some((shown) => line.includes(` NCCL ${shown} `))
  const lines = log
    .split('\n')
    .flatMap((line) => /NCCL INFO (NCCL version .*)/.exec(line)?.[1] ?? (isShown(line) ? line : []))
  return verbosity < 0 ? '' : lines.map((line) => `${line}\n`).join('')
}

/** The host and process that wrote these lines, for `%h` and `%p` in NCCL_DEBUG_FILE. */
export function parseWriter(log: string): { host: string; pid: string } | undefined {
  const [, host, pid] = /(\S+):(\d+):\d+ \[-?\d+\]/.exec(log) ?? []
  return host && pid ? { host, pid } : undefined
}

/** From a log, or from the read-only data of a libnccl. */
export function parseReleaseBanner(text: string): string | undefined {
  return /NCCL version (\d+\.\d+\.\d+)/.exec(text)?.[1]
}
