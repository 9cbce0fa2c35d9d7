// Whether a binary can go into the wheel, and so run on a machine that has nothing of this one's.

import { execFileSync } from 'node:child_process'

export const MACHINES = {
  x64: { tag: 'x86_64', inHeader: 'X86-64' },
  arm64: { tag: 'aarch64', inHeader: 'AArch64' },
}
/** Every distribution has these. */
const OF_THE_SYSTEM = /^(lib(c|m|dl|rt|pthread|stdc\+\+|gcc_s)|ld-linux[\w-]*)\.so/
/** The newest symbols that a manylinux_2_28 wheel may need. */
const NEWEST = { GLIBC: '2.28', GLIBCXX: '3.4.24', CXXABI: '1.3.11' }
const OLDEST_NODE = '20.19'

function isNewer(version, other) {
  return version.localeCompare(other, 'en', { numeric: true }) > 0
}

function readElf(path) {
  const args = ['--file-header', '--dynamic', '--version-info', '--wide', path]
  return execFileSync('readelf', args, {
    encoding: 'utf8',
    env: { ...process.env, LC_ALL: 'C' },
    stdio: 'pipe',
    maxBuffer: 64 << 20,
  })
}

/** It follows "because". */
function findDependence(elf, arch) {
  const machine = /Machine: +(.*)/.exec(elf)?.[1]
  if (!machine?.includes(MACHINES[arch].inHeader))
    return `it is for ${machine}, and the wheel for ${MACHINES[arch].tag}`
  const needed = Array.from(elf.matchAll(/\(NEEDED\).*\[(.*)\]/g), ([, name]) => name)
  const foreign = needed.filter((name) => !OF_THE_SYSTEM.test(name))
  return foreign.length > 0
    ? `it needs ${foreign.join(', ')}, which other machines lack`
    : undefined
}

function findFlawOfNode(node, arch) {
  try {
    const dependence = findDependence(readElf(node), arch)
    if (dependence || arch !== process.arch) return dependence
    const version = execFileSync(node, ['--version'], { encoding: 'utf8' }).trim().slice(1)
    return isNewer(OLDEST_NODE, version)
      ? `it is ${version}, and not ${OLDEST_NODE} or later`
      : undefined
  } catch (error) {
    return `it could not be examined: ${(error.stderr || error.message).trim()}`
  }
}

export function checkNode(node, arch) {
  if (process.platform !== 'linux' || !MACHINES[arch])
    throw new Error(
      `pytest-nccl is for Linux on x86-64 or Arm, and not for ${process.platform} on ${arch}.`,
    )
  const flaw = findFlawOfNode(node, arch)
  if (flaw)
    throw new Error(
      `The wheel cannot carry ${node}, because ${flaw}.\nUnpack Node's official build for linux-${arch}, and set PYTEST_NCCL_NODE to its bin/node.`,
    )
}

export function checkPortable(paths, arch) {
  for (const path of paths) {
    const elf = readElf(path)
    const [tooNew] = [...elf.matchAll(/Name: (GLIBC|GLIBCXX|CXXABI)_([\d.]+)/g)].filter(
      ([, library, version]) => isNewer(version, NEWEST[library]),
    )
    const flaw = findDependence(elf, arch) ?? (tooNew && `it needs ${tooNew[1]} ${tooNew[2]}`)
    if (flaw)
      throw new Error(
        `${path} does not suit manylinux_2_28, because ${flaw}. Use an official build of Node, and the binaries of scripts/build-portable.`,
      )
  }
}
