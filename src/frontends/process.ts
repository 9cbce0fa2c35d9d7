// What the front ends' own processes have in common.

/** A shell's status for a process that a signal ended is this, plus the signal's number. */
export const SIGNALLED = 128

export function announce(message: string): void {
  console.error(`[nccl] ${message}`)
}
