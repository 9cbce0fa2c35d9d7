// Runs the virtual GPUs' library over stand-ins that have CUDA's declarations, and over NVIDIA's
// own driver, which finds its functions without a GPU.
import { execFileSync } from 'node:child_process'
import { copyFileSync, readFileSync } from 'node:fs'
import { basename, delimiter, dirname, join } from 'node:path'
import { describe, expect, test } from 'vitest'
import { buildLibrary, buildProgram, repository } from '../support/native.ts'
import { Project } from '../support/project.ts'
import { python } from '../support/python.ts'
import { includeFolder, TOOLKITS } from './headers.ts'
import { readTable } from './table.ts'

const LIBRARY = join(repository, `build/linux-${process.arch}/virtual-gpus.so`)
const uuid = (byte, first = byte) => `GPU-${first}###-##-##-##-######`.replaceAll('#', byte)
const [A, B] = [uuid('a0'), uuid('a1')]

/** The libraries' paths, and the variables under which the virtual GPUs lie on these real ones. */
function standIns(major, gpus) {
  const files = {
    DRIVER: 'libcuda.so.1',
    RUNTIME: `libcudart.so.${major}`,
    NVML: 'libnvidia-ml.so.1',
    NCCL: 'libnccl.so.2',
  }
  const paths = Object.entries(files).map(([macro, name]) => {
    const flags = [`-I${includeFolder(TOOLKITS[major])}`, `-D${macro}`, `-Wl,-soname,${name}`]
    return buildLibrary('../abi/stand-ins.cc', name, [...flags, '-Wl,-Bsymbolic'])
  })
  const env = {
    LD_PRELOAD: LIBRARY,
    LD_LIBRARY_PATH: paths.map(dirname).join(delimiter),
    VITEST_NCCL_VIRTUAL_DEVICES: gpus.join(),
    CUDA_VISIBLE_DEVICES: [...gpus.keys()].join(),
  }
  return { paths, env }
}

const run = (program, args, env, input) =>
  execFileSync(program, args, { env, input, encoding: 'utf8' }).trim().split('\n')

describe.for(Object.keys(TOOLKITS))('a program of CUDA %s', (major) => {
  const { paths, env } = standIns(major, [B, B])
  const flags = [`-I${includeFolder(TOOLKITS[major])}`, ...paths, '-pthread', '-ldl']
  const program = buildProgram('device-calls.cc', 'device-calls', flags)
  const right = (lines) => lines.filter((line) => line.endsWith(': right'))

  test('can make its calls on device 1', () => {
    const lines = run(program, [], env)
    expect(lines).toEqual(right(lines))
    expect(lines).toHaveLength(12)
  })

  test('cannot without the library', () => {
    const lines = run(program, [], { ...env, LD_PRELOAD: '', CUDA_VISIBLE_DEVICES: B })
    // The stand-in machine does have two GPUs for NVML.
    expect(right(lines)).toEqual(['nvml: right'])
  })

  test("sees the real GPUs if it is one of NVIDIA's tools", () => {
    const tool = new Project().path('nvidia-smi')
    copyFileSync(program, tool)
    expect(run(tool, [], env)[0]).toContain('inDriver == 2')
  })
})

test('a library gets its own runtime in a process that has loaded an older one first', () => {
  // NVIDIA's own runtime refuses every call over the stand-in driver.
  const older = join(TOOLKITS[12], 'lib/libcudart.so.12')
  const { paths, env } = standIns(13, [B, B])
  const flags = [`-I${includeFolder(TOOLKITS[13])}`, ...paths, '-pthread', '-ldl']
  const library = buildLibrary('device-calls.cc', 'libcalls.so', flags)
  const code = `from ctypes import *
import sys
CDLL("libcuda.so.1", RTLD_GLOBAL)
[CDLL(path) for path in sys.argv[1:]][-1].main()`
  const lines = run(join(TOOLKITS[13], 'bin/python'), ['-c', code, older, paths[1], library], env)
  // A look-up by name is translated only in the first runtime.
  expect(lines.filter((line) => !line.endsWith(': right'))).toEqual([
    expect.stringMatching(/^byDlsym/),
  ])
})

describe('Python', () => {
  const { env } = standIns(13, [B, B, B, A])
  const ALL = [B, uuid('a1', 'a0'), uuid('a1', 'a3'), A]
  const evaluate = (code, more = {}, program = join(TOOLKITS[13], 'bin/python')) =>
    JSON.parse(run(program, ['-c', `import json, os\n${code}`], { ...env, ...more })[0])

  test('pynvml answers for each virtual GPU, whatever the environment then says', () => {
    const code = `from pynvml import *
os.environ.clear()
nvmlInit()
handles = map(nvmlDeviceGetHandleByIndex, range(nvmlDeviceGetCount()))
print(json.dumps([[nvmlDeviceGetUUID(h), nvmlDeviceGetMemoryInfo(h).total] for h in handles]))`
    expect(evaluate(code, { CUDA_VISIBLE_DEVICES: '2' })).toEqual([
      [ALL[0], 1001],
      [ALL[1], 1001],
      [ALL[2], 1001],
      [ALL[3], 1000],
    ])
  })

  test('CUDA_VISIBLE_DEVICES takes their UUIDs, also after NVML has been asked', () => {
    const code = `import ctypes, pynvml, uuid
pynvml.nvmlInit()
pynvml.nvmlDeviceGetCount()
get = ctypes.CDLL("libcuda.so.1").cuDeviceGetUuid_v2
os.environ["CUDA_VISIBLE_DEVICES"] = "${ALL[3]}, ${ALL[2].slice(0, 12)},GPU-none,0"
buffers = [ctypes.create_string_buffer(16) for _ in range(3)]
print(json.dumps([get(b, i) or f"GPU-{uuid.UUID(bytes=b.raw)}" for i, b in enumerate(buffers)]))`
    expect(evaluate(code)).toEqual([ALL[3], ALL[2], 101])
  })

  test("a call does not read the environment, which another thread's setenv may be moving", () => {
    const code = `from ctypes import *
count, get = c_int(), CDLL("libcuda.so.1").cuDeviceGetCount
get(byref(count))
environ = c_void_p.in_dll(CDLL(None), "environ")
own, environ.value = environ.value, 8
result = CDLL("libcuda.so.1").cuDeviceGet(byref(count), -1)
environ.value = own
print(result)`
    expect(evaluate(code)).toBe(101)
  })

  describe('ncclCommInitAll', () => {
    const onNccl = (code) =>
      evaluate(`from ctypes import *
driver, nccl = CDLL("libcuda.so.1"), CDLL("libnccl.so.2")
def join(count, listed=None):
    comms = (POINTER(c_int) * count)()
    assert nccl.ncclCommInitAll(comms, count, listed) == 0
    return list(comms)
def stream_of(comm, given=0):
    used = c_long()
    assert nccl.ncclAlltoAll(None, byref(used), 0, 0, comm, c_long(given)) == 0
    return used.value
def device_of(comm):
    device = c_int()
    assert nccl.ncclCommCuDevice(comm, byref(device)) == 0
    return device.value
${code}
print(json.dumps(result))`)

    test('gets real devices, with a list and without', () => {
      expect(onNccl('result = [comm[0] for comm in join(4)]')).toEqual([0, 0, 0, 1])
      expect(onNccl('result = [comm[0] for comm in join(2, (c_int * 2)(3, 2))]')).toEqual([1, 0])
    })

    test('makes communicators that know their virtual devices', () => {
      expect(onNccl('result = list(map(device_of, join(3, (c_int * 3)(2, 3, 1))))')).toEqual([
        2, 3, 1,
      ])
    })

    test('gives each device one stream in place of the default, however often it is called', () => {
      expect(onNccl('result = list(map(stream_of, join(2) + join(2)))')).toEqual([
        101, 102, 101, 102,
      ])
    })

    test("leaves the program's own stream alone", () => {
      expect(onNccl('result = stream_of(join(2)[1], 7)')).toBe(7)
    })

    test('gives no stream to a later communicator at the same address on another GPU', () => {
      expect(onNccl('comm = join(2)[1]; comm[0] = 1; result = stream_of(comm)')).toBe(0)
    })

    test('uses no stream that a reset has destroyed, and then makes new ones', () => {
      const code = `comm = join(2)[1]
assert driver.cuDevicePrimaryCtxReset_v2(0) == 0
result = {"afterReset": stream_of(comm), "joinedAgain": list(map(stream_of, join(2)))}`
      expect(onNccl(code)).toEqual({ afterReset: 0, joinedAgain: [103, 104] })
    })
  })

  test('PyTorch counts the virtual GPUs before CUDA has started', () => {
    const code = `import torch
counts = [torch.cuda._device_count_nvml()]
os.environ["CUDA_VISIBLE_DEVICES"] = "${ALL[1]},${ALL[2]},${ALL[3]}"
print(json.dumps([*counts, torch.cuda._device_count_nvml()]))`
    expect(evaluate(code, {}, python)).toEqual([4, 3])
  })
})

describe("NVIDIA's driver", () => {
  const types = readFileSync(join(includeFolder(TOOLKITS[13]), 'cudaTypedefs.h'), 'utf8')
  const input = Array.from(
    types.matchAll(/\*PFN_(cu\w+?)_v(\d{4,5})(_pt\w+)?\)/g),
    ([, name, version, perThread]) => `${name} ${version} ${perThread ? 2 : 0}`,
  ).join('\n')
  const env = {
    LD_PRELOAD: LIBRARY,
    LD_LIBRARY_PATH: join(TOOLKITS[13], 'cuda-compat'),
    VITEST_NCCL_VIRTUAL_DEVICES: `${A},${A}`,
  }
  function lookUp(flags, more = {}) {
    const program = buildProgram('../abi/look-up.cc', 'look-up', [...flags, '-ldl'])
    const lines = run(program, [], { ...env, ...more }, input)
    return lines.map((line) => line.split(' ').map((word) => basename(word)))
  }

  test('gives the wrapper of the same version for each function of the table, and for no other', () => {
    const table = readTable(13)
    const own = lookUp([], { LD_PRELOAD: '' })
    const expected = own.map(([name, file]) =>
      table.has(name) ? [name, 'virtual-gpus.so', 'virtual-gpus.so'] : [name, file, file],
    )
    expect(lookUp([])).toEqual(expected)
    expect(own.filter(([name]) => table.has(name)).length).toBeGreaterThan(100)
  })

  test.for(Object.keys(TOOLKITS))('is not wrapped for a static runtime of CUDA %s', (major) => {
    const runtime = join(TOOLKITS[major], 'lib/libcudart_static.a')
    const found = lookUp(['-Wl,--undefined=cudaSetDevice', runtime, '-pthread', '-lrt'])
    expect(new Set(found.flatMap(([, ...files]) => files))).toEqual(new Set(['libcuda.so.1']))
  })
})
