// The licences of what the wheel carries.

import { existsSync, readdirSync, readFileSync } from 'node:fs'
import { join } from 'node:path'

/** From its bin/node: in the official archive, and in the packages that are made from that. */
const PLACES_OF_NODES = [
  '../../LICENSE',
  '../../share/doc/nodejs/LICENSE',
  '../../share/doc/node/LICENSE',
]

export function findNodeLicence(node) {
  const places = PLACES_OF_NODES.map((place) => join(node, place))
  const found = places.find((path) => existsSync(path))
  if (found) return found
  throw new Error(
    `The wheel must carry Node's licence, which is not at ${places.join(' or ')}.\nUnpack the whole of Node's official build, and set PYTEST_NCCL_NODE to its bin/node.`,
  )
}

function describePackage(folder) {
  const { name, version } = JSON.parse(readFileSync(join(folder, 'package.json'), 'utf8'))
  const file = readdirSync(folder).find((each) => /^licen[cs]e/i.test(each))
  if (!file) throw new Error(`The wheel must carry the licence of ${name}, and ${folder} has none.`)
  return [`${name} ${version}`, join(folder, file)]
}

/** `packages` are folders in node_modules. */
export function joinLicences(nodeLicence, packages) {
  const all = [['Node.js', nodeLicence], ...[...new Set(packages)].map(describePackage)]
  return all.map(([title, path]) => `==== ${title}\n\n${readFileSync(path, 'utf8')}`).join('\n\n')
}
