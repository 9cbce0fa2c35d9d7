/** What Gloo, NCCL and PyTorch's store say when a peer has gone. A program's own pipes say some of it too. */
const PEER_LOSS =
  /^\s*(torch\.distributed\.)?(RuntimeError|Dist\w*Error): [\s\S]*(Connection (closed|reset) by (remote )?peer|remote process exit|ncclRemoteError|Broken pipe|Connection was likely closed|failed to recv, got 0 bytes)/i

/** `exception` is its class and its message, as Python prints them. */
export function isPeerLoss(exception: string): boolean {
  return PEER_LOSS.test(exception)
}
