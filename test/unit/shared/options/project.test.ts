import { describe, expect, test } from 'vitest'
import { ncclMatrix } from '../../../../dist/src/index.js'
import { ProjectSetup } from '../../../../src/shared/options/project.ts'

const LANES = {
  pr: { backend: 'auto', env: { A: 'lane' } },
  nightly: { includes: ['pr'], worldSize: 4, strict: true },
  weekly: { includes: ['nightly'] },
}
const setUp = (own, env = {}, shared) =>
  new ProjectSetup({ own, shared, all: [own, shared].filter(Boolean), root: '/root', env })
const declarationsOf = (...given) =>
  ncclMatrix(...given).map(({ plugins }) => plugins[0].api.declaration)

describe("the root plugin's options", () => {
  const warningsOf = (root, options, env) =>
    setUp(declarationsOf({ worldSize: [1] }, { options })[0], env, { options: root }).warnings

  test('do not reach a matrix, and a warning says so', () => {
    const [own] = declarationsOf({ worldSize: [1] }, { test: { name: 'ring' } })
    const root = { backend: 'host', env: () => ({ NCCL_ALGO: 'Tree' }), lanes: LANES }
    expect(setUp(own, {}, { options: root })).toMatchObject({
      settings: { backend: 'nccl' },
      warnings: [
        "The projects of the matrix ring run without backend, env.NCCL_ALGO of the root config's nccl(), from which they take only the lanes. Pass them as ncclMatrix(axes, { options }).",
      ],
    })
  })

  test('get no warning where they would have changed nothing', () => {
    expect(warningsOf({ lanes: LANES, worldSize: 4, backend: 'nccl' })).toEqual([])
    expect(
      warningsOf({ backend: 'host', env: { A: 1 } }, { backend: 'auto', env: { A: 2 } }),
    ).toEqual([])
    expect(warningsOf({ backend: 'host' }, {}, { VITEST_NCCL_BACKEND: 'auto' })).toEqual([])
  })
})

describe('lanes', () => {
  test('a variable beats the lane, which beats the option, and an included lane lends no options', () => {
    const options = {
      worldSize: 3,
      sharing: 'p2p',
      env: { A: 'option', B: 'option' },
      lanes: LANES,
    }
    const { settings } = setUp({ options }, { VITEST_NCCL_LANE: " 'Nightly' " })
    expect(settings).toMatchObject({ worldSize: 4, sharing: 'p2p', backend: 'nccl' })
    expect(
      setUp({ options }, { VITEST_NCCL_LANE: 'nightly', VITEST_NCCL_WORLD_SIZE: '8' }).settings
        .worldSize,
    ).toBe(8)
    expect(setUp({ options }, { VITEST_NCCL_LANE: 'pr' }).settings.env(0)).toEqual({
      A: 'lane',
      B: 'option',
    })
  })

  test('a tagged test runs in its lanes and in those that include them, at any depth', () => {
    const { lanes } = setUp({ options: { lanes: { ...LANES, loop: { includes: ['loop'] } } } })
    expect(
      [['pr'], ['nightly', 'slow'], ['loop', 'weekly'], ['slow']].map((tags) =>
        lanes.lanesRunning(tags),
      ),
    ).toEqual([
      ['pr', 'nightly', 'weekly'],
      ['nightly', 'weekly'],
      ['weekly', 'loop'],
      ['pr', 'nightly', 'weekly', 'loop'],
    ])
  })

  test("the root config's lanes serve a project that has none", () => {
    const setup = setUp(
      { options: {} },
      { VITEST_NCCL_LANE: 'nightly' },
      { options: { lanes: LANES } },
    )
    expect([setup.settings.worldSize, setup.isStrict]).toEqual([4, true])
  })

  test.for([
    [
      { lanes: LANES },
      "'nightl', which is not a lane. Did you mean 'nightly'? The choices are 'pr', 'nightly', 'weekly'",
    ],
    [{}, 'This config has no lanes'],
    [{ lanes: ['pr'] }, 'The option lanes must be an object'],
    [{ lanes: { 'a b': {} } }, "A lane cannot be called 'a b'"],
    [{ lanes: { a: { includes: ['b'] } } }, "An entry in includes of lane 'a' cannot be 'b'"],
    [
      { lanes: { a: { worldsize: 1 } } },
      "The lane 'a' has no option 'worldsize'. Did you mean 'worldSize'?",
    ],
    [{ lanes: { a: { worldSize: 0 } } }, "The option worldSize of lane 'a' must be"],
  ])('%j is refused', ([options, message]) => {
    expect(() => setUp({ options }, { VITEST_NCCL_LANE: 'nightl' })).toThrow(message)
  })
})

describe('matrices', () => {
  const AXES = {
    worldSize: [1, 2],
    env: { GIN: ['0', undefined] },
    torch: { old: { library: 'old', env: { PY: 'a' } }, new: {} },
  }

  test('each combination that is not excluded is a named project', () => {
    const exclude = [
      { worldSize: 1, torch: 'new' },
      { env: { GIN: 0 }, worldSize: 2 },
    ]
    expect(
      ncclMatrix(AXES, { exclude, test: { name: 'm' } }).map((project) => project.test.name),
    ).toEqual([
      'm:worldSize=1,GIN=0,torch=old',
      'm:worldSize=1,GIN=unset,torch=old',
      'm:worldSize=2,GIN=unset,torch=old',
      'm:worldSize=2,GIN=unset,torch=new',
    ])
    expect(ncclMatrix(AXES, { exclude: ({ torch }) => torch === 'old' })).toHaveLength(4)
  })

  test('no variable overrides an axis, and a file that asks for another size is left out', () => {
    const env = {
      VITEST_NCCL_WORLD_SIZE: '7',
      VITEST_NCCL_LIBRARY: '/other',
      VITEST_NCCL_SHARING: 'p2p',
    }
    const setup = setUp(declarationsOf(AXES, { options: { env: { GIN: '5', KEPT: '1' } } })[0], env)
    expect(setup.settings).toMatchObject({ worldSize: 1, library: '/root/old', sharing: 'p2p' })
    expect(setup.settings.env(0)).toEqual({ GIN: '0', PY: 'a', KEPT: '1' })
    expect(setup.variant).toEqual({ worldSize: 1, GIN: '0', torch: 'old' })
    expect([undefined, 1, 4].map((size) => setup.planFile(size).isWhollyLeftOut)).toEqual([
      false,
      false,
      true,
    ])
  })

  test.for([
    [{}, 'takes an object of axes'],
    [{ worldSize: [] }, 'The axis worldSize has no values'],
    [{ worldSize: [1, 1] }, 'has 1 twice'],
    [{ worldSize: [0] }, 'The option worldSize on axis worldSize must be'],
    [{ worldsize: [1] }, "Did you mean 'worldSize'?"],
    [{ library: ['a'], torch: { old: { library: 'b' } } }, 'library and torch both set library'],
    [
      { env: Object.fromEntries('abcdefghi'.split('').map((name) => [name, [0, 1]])) },
      '512 combinations, and the limit is 256',
    ],
    [{ worldSize: [1] }, 'exclude leaves no combination', { exclude: [{ worldSize: 1 }] }],
    [{ worldSize: [1] }, "exclude has no option 'size'", { exclude: [{ size: 1 }] }],
  ])('%j is refused', ([axes, message, options]) => {
    expect(() => ncclMatrix(axes, options)).toThrow(message)
  })
})
