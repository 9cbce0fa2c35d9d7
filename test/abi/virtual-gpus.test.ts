// Compares the virtual GPUs' table of functions with the headers of CUDA 12 and 13.
import { spawnSync } from 'node:child_process'
import { join } from 'node:path'
import { describe, expect, test } from 'vitest'
import { repository } from '../support/native.ts'
import { Project } from '../support/project.ts'
import { includeFolder, readHeaders, TOOLKITS } from './headers.ts'
import { readTable } from './table.ts'

/** A function's name and a parameter's type, with the reason why the parameter is not translated. */
const LEFT_OUT = [
  [
    / (CUdev|cudaDev)Resource\*$/,
    'The driver fills the struct, and the program only hands it back',
  ],
  [/Graph(Exec)?NodeSetParams /, "CUDA refuses to change an allocation's node"],
  [
    /^nvml\w+(ByPciBusId|BySerial|NearestGpus|GpuSet|GetDevices|FromMigDeviceHandle)\w* \w+\*$/,
    "A real GPU's handle is that of its first virtual one",
  ],
  [/ nvml(EventData|(Gpu|Compute)InstanceInfo)_t\*$/, 'The same holds for a handle in a struct'],
  [/^nvmlDeviceGetMigDeviceHandleByIndex \w+\*$/, 'A MIG instance is no GPU of its own to NVML'],
]

const STRUCTS = {
  int: 'int|CUdevice',
  char: 'char',
  Location: 'CUmemLocation|cudaMemLocation',
  AllocationProperties: 'CUmemAllocationProp',
  PoolProperties: 'CUmemPoolProps|cudaMemPoolProps',
  Access: 'CUmemAccessDesc|cudaMemAccessDesc',
  AllocationNode: 'CUDA_MEM_ALLOC_NODE_PARAMS|cudaMemAllocNodeParams',
  GraphNode: 'CUgraphNodeParams|cudaGraphNodeParams',
  CopyAttributes: 'CUmemcpyAttributes|cudaMemcpyAttributes',
  BatchCopy: 'CUDA_MEMCPY3D_BATCH_OP|cudaMemcpy3DBatchOp',
  PeerCopy: 'cudaMemcpy3DPeerParms',
  NvmlUuid: 'nvmlUUID_t',
}
const to = (types) => `(${types})\\*`
const [DEVICE, NVML, ADDRESS] = [STRUCTS.int, 'nvmlDevice_t', 'void\\*|CUdeviceptr']
const [HANDLE, COUNT] = ['CUmemGenericAllocationHandle', 'size_t|int|unsigned int']

/** The types of the parameters that each rule names. T stands for the struct that it is given. */
const TRANSLATING = {
  takes: ['T'],
  reads: [to('T')],
  readsEach: [to('T'), COUNT],
  gives: [to('T')],
  addsAllocationNode: [to(STRUCTS.AllocationNode)],
  addsNode: [to(STRUCTS.GraphNode)],
  givesOrdinal: [to(DEVICE), 'int'],
  describesHandle: [to(STRUCTS.AllocationProperties), HANDLE],
  describesPointer: [to('cudaPointerAttributes'), ADDRESS],
  handle: [NVML],
  findsByIndex: [to(NVML), 'unsigned int'],
  findsByUuid: [to(NVML), to('T')],
}
const RULES = {
  ...TRANSLATING,
  countsDevices: [to('int')],
  givesUuid: [to('CUuuid|cudaDeviceProp'), DEVICE],
  asksOfPeers: [to('int'), DEVICE, DEVICE],
  deniesMulticast: [to('int'), 'CUdevice_attribute'],
  setsDevice: [DEVICE],
  retainsContext: [DEVICE],
  setsContext: [],
  looksUp: [to('void\\*'), to('char')],
  allocates: [to(ADDRESS), 'size_t'],
  allocatesRows: [to(ADDRESS), to('size_t'), 'size_t'],
  frees: [ADDRESS],
  createsHandle: [to(HANDLE), to(STRUCTS.AllocationProperties)],
  releasesHandle: [HANDLE],
  maps: [ADDRESS, 'size_t', HANDLE],
  unmaps: [ADDRESS, 'size_t'],
  givesAttribute: [to('void'), 'CUpointer_attribute', ADDRESS],
  givesAttributes: [to('void\\*'), to('CUpointer_attribute'), COUNT, ADDRESS],
  countsGpus: [to('unsigned int')],
  givesIndex: [to('unsigned int'), NVML],
  givesUuidText: [to('char'), NVML],
  asksOfP2p: [to('nvmlGpuP2PStatus_t'), NVML, NVML],
}

const releases = Object.entries(TOOLKITS).map(([major, prefix]) => ({
  major: Number(major),
  prefix,
  table: readTable(Number(major)),
  ...readHeaders(prefix),
}))

/** The parameters that hold a device and that no rule translates, as LEFT_OUT matches them. */
function untranslated({ functions, holdsDevice, table }) {
  return [...functions].flatMap(([name, parameters]) => {
    const rules = table.get(name)?.filter(({ rule }) => rule in TRANSLATING) ?? []
    return parameters
      .filter((each, at) => holdsDevice(each) && !rules.some(({ places }) => places[0] === at))
      .map(({ type }) => `${name} ${type}`)
  })
}

describe.for(releases)('CUDA $major', (release) => {
  const { major, prefix, functions, table } = release
  const declared = [...table].filter(([name]) => functions.has(name))

  test('has no function with a device that is neither in the table nor left out for a reason', () => {
    const isLeftOut = (parameter) => LEFT_OUT.some(([pattern]) => pattern.test(parameter))
    expect(untranslated(release).filter((each) => !isLeftOut(each))).toEqual([])
    expect(untranslated({ ...release, table: new Map() }).length).toBeGreaterThan(400)
  })

  test('has no other version or per-thread form of a function in the table', () => {
    const stem = (name) => name.replace(/(_v\d)?(_ptsz|_ptds)?$/, '')
    const stems = new Set([...table.keys()].map(stem))
    const others = [...functions.keys()].filter((name) => stems.has(stem(name)) && !table.has(name))
    const withShortAddresses = ['cuMemAlloc', 'cuMemAllocHost', 'cuMemAllocPitch', 'cuMemFree']
    const withoutDevice = ['cuMulticastBindAddr', 'cuMulticastBindMem']
    expect(others.sort()).toEqual([...withShortAddresses, ...withoutDevice])
  })

  test('has the type that a rule expects at each place that the rule names', () => {
    for (const [name, rules] of declared) {
      for (const { rule, places, struct = 'int' } of rules) {
        const expected = RULES[rule].map((type) => type.replace(/\bT\b/, STRUCTS[struct]))
        expect(
          places.map((at) => functions.get(name)[at]?.type),
          `${rule} of ${name}`,
        ).toEqual(expected.map((type) => expect.stringMatching(new RegExp(`^(${type})$`))))
      }
    }
  })

  test('lays out its structs, and passes its arguments, as the library assumes', () => {
    const checks = declared.map(([name]) => {
      // Every pointer takes a word, and the headers hide some of the types that old forms point to.
      const types = functions.get(name).map(({ type }) => (type.endsWith('*') ? 'void*' : type))
      return `static_assert(kFitsWords<${types.join()}>, "${name}");`
    })
    const scratch = new Project().write('parameters.inc', checks.join('\n'))
    const folders = [scratch.root, join(repository, 'native'), includeFolder(prefix)]
    const flags = ['-std=c++17', '-fsyntax-only', '-w', `-DMAJOR=${major}`]
    const source = join(import.meta.dirname, 'virtual-gpus.cc')
    const args = [...flags, ...folders.map((folder) => `-I${folder}`), source]
    const { status, stderr } = spawnSync('c++', args, { encoding: 'utf8' })
    expect([status, stderr]).toEqual([0, ''])
  })
})

test('every function of the table is in a release, and every reason has a use', () => {
  const names = [...releases[0].table.keys()]
  const unknown = names.filter((name) => !releases.some(({ functions }) => functions.has(name)))
  // releases.test.ts compares NCCL's functions with NCCL's headers, in both directions.
  expect(unknown).toEqual(names.filter((name) => name.startsWith('nccl')))
  const parameters = releases.flatMap(untranslated)
  expect(LEFT_OUT.filter(([pattern]) => !parameters.some((each) => pattern.test(each)))).toEqual([])
})
