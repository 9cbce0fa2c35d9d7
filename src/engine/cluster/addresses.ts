import { lookup } from 'node:dns/promises'
import { isIP } from 'node:net'
import { hostname, networkInterfaces } from 'node:os'

interface Own {
  name: string
  address: string
  isLoopback: boolean
}

/** IPv4 first. Link-local addresses mean nothing to another node without their interface. */
function ownAddresses(): Own[] {
  return Object.entries(networkInterfaces())
    .flatMap(([name, list = []]) =>
      list.map(({ address, internal }) => ({ name, address, isLoopback: internal })),
    )
    .filter(({ address }) => !address.startsWith('fe80:'))
    .sort((left, right) => isIP(left.address) - isIP(right.address))
}

export function interfaceOf(address: string): string {
  return ownAddresses().find((own) => own.address === address)?.name ?? 'lo'
}

async function addressesOf(host: string): Promise<string[]> {
  return (await lookup(host, { all: true }).catch(() => [])).map(({ address }) => address)
}

/** The one address on which to wait for the nodes. `chosen` may be an address, an interface or a host name. */
export async function chooseAddress(chosen: string | undefined): Promise<string> {
  const own = ownAddresses()
  const direct = own.find(({ name, address }) => chosen === name || chosen === address)
  if (direct) return direct.address
  const named = await addressesOf(chosen ?? hostname())
  const candidates = chosen === undefined ? own.filter(({ isLoopback }) => !isLoopback) : own
  const found =
    candidates.find(({ address }) => named.includes(address)) ??
    (chosen === undefined ? (candidates[0] ?? own[0]) : undefined)
  if (found) return found.address
  const choices = own.map(({ name, address }) => `${address} (${name})`).join(', ')
  throw new Error(
    `The cluster's address is '${chosen}', which is not this machine's. It has ${choices}.`,
  )
}
