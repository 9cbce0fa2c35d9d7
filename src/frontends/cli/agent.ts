import { hostname } from 'node:os'
import { serveAsAgent } from '../../engine/cluster/agent.ts'
import { UsageError } from '../../shared/options/command.ts'
import type { Command } from './command.ts'

export const agent: Command = {
  summary: "Run one node's ranks for a cluster. The pool starts it through your launcher",
  help: `Usage: vitest-nccl agent ticket

Connects back to the Vitest that wrote the ticket, and starts, watches and kills this node's ranks.
If it loses that Vitest, it kills its ranks and exits. You need not run it by hand: set the option
cluster, and the pool appends it to your launcher.`,
  options: {},
  takesFiles: true,
  async run({ positionals: [ticket, ...extra] }) {
    if (!ticket || extra.length > 0) throw new UsageError('agent takes one ticket.')
    const reason = await serveAsAgent(ticket)
    if (reason)
      console.error(
        `The agent on ${hostname()} has killed its ranks, since it lost the parent: ${reason}.`,
      )
    // Leases and queries that are still pending must not keep it on the node.
    return process.exit(reason ? 1 : 0)
  },
}
