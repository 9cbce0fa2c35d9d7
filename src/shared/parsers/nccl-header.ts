/** The release that an nccl.h belongs to. */
export function parseHeaderVersion(header: string): string | undefined {
  // A C preprocessor ignores NULs too.
  const source = header.replaceAll('\0', '')
  const parts = ['MAJOR', 'MINOR', 'PATCH'].map(
    (part) => new RegExp(`#\\s*define\\s+NCCL_${part}\\s+(\\d+)`).exec(source)?.[1],
  )
  return parts.every(Boolean) ? parts.join('.') : undefined
}

/** `2.30.7` from the ways in which people and packages write it: `v2.30.7-1`, `2.30.7+cuda13.0`, `23007`. */
export function parseVersion(text: string): string | undefined {
  const [, major, minor, patch = '0'] =
    /^v?(\d)\.(\d{1,2})(?:\.(\d{1,2}))?(?:[-+.].*)?$/i.exec(text.trim()) ??
    /^(\d)(\d\d)(\d\d)$/.exec(text.trim()) ??
    []
  return major && minor ? [major, minor, patch].map(Number).join('.') : undefined
}
