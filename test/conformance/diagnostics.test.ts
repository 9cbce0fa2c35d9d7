import { expect, NcclError, test, worldSize } from 'vitest-pool-nccl/fixtures'

const isAtLeast = ({ backend }, version) =>
  backend.type === 'nccl' && backend.version.localeCompare(version, 'en', { numeric: true }) >= 0

test("a group's transports are those that its sharing mode implies", async ({ world, solo }) => {
  const { type, sharing } = world.backend
  const expected = {
    network: ['NET/Socket'],
    p2p: [expect.stringMatching(/^P2P\//)],
    none: expect.arrayContaining([expect.stringMatching(/^(P2P|SHM|NET)\//)]),
  }
  for (const group of [world, await world.newGroup()]) {
    expect(await group.transports()).toEqual(
      worldSize === 1
        ? []
        : type === 'host'
          ? [process.env.TEST_CLUSTER ? 'host/tcp' : 'host/unix-socket']
          : expected[sharing],
    )
  }
  expect(await solo.transports()).toEqual([])
})

test('what a release cannot tell is unknown, and the host backend has nothing', ({ world }) => {
  const { mnnvl, ...queried } = world.backend.capabilities
  const value =
    world.backend.type === 'host'
      ? false
      : isAtLeast(world, '2.29.7')
        ? expect.any(Boolean)
        : 'unknown'
  if (isAtLeast(world, '2.29.2') && !isAtLeast(world, '2.29.7'))
    expect(queried).toMatchObject({ deviceApi: expect.any(Boolean), hostRma: 'unknown' })
  else
    expect(queried).toEqual({
      deviceApi: value,
      multimem: value,
      gin: value,
      railedGin: value,
      hostRma: value,
    })
  expect(mnnvl).toEqual(world.backend.type === 'host' ? false : expect.any(Boolean))
  if (world.backend.sharing === 'network') expect(queried.deviceApi).not.toBe(true)
})

test('a window is real, or else an error that says why not', async ({ world, device }) => {
  const x = device.zeros(1024, 'float32', { symmetric: true })
  const { deviceApi } = world.backend.capabilities
  const outcome = await world.registerWindow(x).then(
    ({ handle }) => (handle > 0n ? 'real' : 'null'),
    (error) => `${error.code} ${error.message}`,
  )
  const nullWindow =
    'ERR_NCCL_CAPABILITY ncclCommWindowRegister reported success, but gave a null window'
  const expected = {
    true: /^real$/,
    false: new RegExp(nullWindow),
    unknown: new RegExp(`^real$|${nullWindow}`),
  }
  expect(outcome).toMatch(isAtLeast(world, '2.27') ? expected[deviceApi] : /^ERR_NCCL_UNSUPPORTED/)
  x.write(Array(1024).fill(1))
  await expect(await world.allReduce(x)).toHaveValues(worldSize)
})

test('a window needs symmetric memory, and may be freed early', async ({
  world,
  device,
  requires,
}) => {
  await requires({ capabilities: { deviceApi: true } })
  await expect(world.registerWindow(device.zeros(1024))).rejects.toThrow('symmetric: true')
  const x = device.zeros(1024, 'float32', { symmetric: true })
  await world.registerWindow(x)
  x.free()
  await world.barrier()
})

test('a device communicator is measured, or else refused with a typed error', async ({ world }) => {
  const creating = world.createDeviceComm()
  if (world.backend.capabilities.deviceApi === true) {
    const { size, bytes } = await creating
    expect([200, 224, 240, 248]).toContain(size)
    const ints = new Int32Array(bytes.buffer)
    // Its rank and size come first, or from 2.30 after a magic number and a version.
    expect([...ints.subarray(isAtLeast(world, '2.30') ? 2 : 0).subarray(0, 2)]).toEqual([
      world.rank,
      world.size,
    ])
  } else {
    await expect(creating).rejects.toThrow(NcclError)
    await expect(creating).rejects.toMatchObject({
      code: isAtLeast(world, '2.29.2') ? 'ERR_NCCL_CAPABILITY' : 'ERR_NCCL_UNSUPPORTED',
    })
  }
  await world.barrier()
})

test('missing GIN and a refused build are typed errors, and the group stays usable', async ({
  world,
  requires,
}) => {
  await requires({ nccl: '>=2.29.2', capabilities: { gin: false } })
  await expect(world.createDeviceComm({ gin: true })).rejects.toMatchObject({
    code: 'ERR_NCCL_CAPABILITY',
    capability: { name: 'gin', observed: false },
  })
  for (const builtWith of ['2.99.0', '2.28.9']) {
    await expect(world.createDeviceComm({ builtWith })).rejects.toMatchObject({
      code: 'ERR_NCCL_VERSION',
      versions: { builtWith, runtime: world.backend.version },
    })
  }
  await world.barrier()
})
