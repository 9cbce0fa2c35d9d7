/** In a list such as `0-2,5`. */
function countIndexes(list: string): number {
  return list.split(',').reduce((total, part) => {
    const [first = 0, last = first] = part.split('-').map(Number)
    return total + last - first + 1
  }, 0)
}

/** From `scontrol show job --details`: each list of nodes, and the GPUs that the job has on each of them. */
export function parseJobGpus(details: string): { nodes: string; gpus: number }[] {
  return Array.from(
    details.matchAll(/^\s+Nodes=(\S+) CPU_IDs=(.*)$/gm),
    ([, nodes = '', rest = '']) => {
      const kinds = Array.from(rest.matchAll(/\bgpu[^(,]*\(IDX:([\d,-]+)\)/g))
      return { nodes, gpus: kinds.reduce((total, [, list = '']) => total + countIndexes(list), 0) }
    },
  )
}
