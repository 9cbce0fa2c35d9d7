import { readFileSync } from 'node:fs'
import { toFailure } from '../../../shared/addon/types.ts'
import { checkArray, checkOptions, checkText } from '../../../shared/checks.ts'
import { findImageFlaw, plainKernelName } from '../../../shared/parsers/device-code.ts'
import { errorFromFailure } from '../../../shared/protocol/errors.ts'
import { messageOf, suggest } from '../../../shared/text.ts'
import type { CallSite } from '../call-site.ts'
import { type Context, enqueueLocal, requireGpu, rethrowTyped } from '../context.ts'
import type { Owner } from '../owner.ts'
import type { DeviceModule, Kernel } from '../types.ts'
import { compileFor } from './compiler.ts'
import { planLaunch } from './kernel-launch.ts'

class LoadedModule implements DeviceModule {
  readonly #context: Context
  readonly #owner: Owner
  /** Not private, or any two modules would be deeply equal. */
  readonly id: number
  /** Empty where the driver cannot list them. */
  readonly #symbols: string[]

  constructor(context: Context, owner: Owner, { id, kernels }: { id: number; kernels: string[] }) {
    this.#context = context
    this.#owner = owner
    this.id = id
    this.#symbols = kernels
    // Unloading fails only in a poisoned context, which the check after each test reports.
    owner.onEnd(
      () => void enqueueLocal(context, (engine) => engine.unloadModule(id)).catch(() => {}),
    )
  }

  kernel(name: string): Kernel {
    this.#checkAlive()
    const { activity, engine } = this.#context
    const symbol = this.#symbolOf(checkText("A kernel's name", name))
    const facts = describeOrThrow(() => engine.describeKernel(this.id, symbol))
    if (!facts) {
      const known = this.#symbols.map(plainKernelName)
      throw new RangeError(
        `The module has no kernel '${name}'. ${known.length > 0 ? suggest(name, known) : 'Declare it extern "C" __global__.'}`,
      )
    }
    return Object.freeze({
      name,
      launch: (shape: unknown, ...values: unknown[]) =>
        activity.perform(() => {
          this.#checkAlive()
          const launch = { name: symbol, ...planLaunch(name, facts, shape, values) }
          return activity.enqueue(() => this.#run(name, () => engine.launchKernel(this.id, launch)))
        }),
    })
  }

  async #run(name: string, launch: () => Promise<void>): Promise<void> {
    const { activity } = this.#context
    activity.kernel = name
    try {
      await launch()
    } catch (error) {
      const failure = toFailure(error)
      throw errorFromFailure({ ...failure, message: `${failure.message}, in kernel '${name}'` })
    } finally {
      activity.kernel = undefined
    }
  }

  #symbolOf(name: string): string {
    const matches = this.#symbols.filter((symbol) => plainKernelName(symbol) === name)
    if (matches.length < 2 || matches.includes(name))
      return matches.includes(name) ? name : (matches[0] ?? name)
    throw new RangeError(
      `The module has several kernels called '${name}'. Name one of ${matches.join(', ')}.`,
    )
  }

  #checkAlive(): void {
    if (!this.#owner.isAlive)
      throw new TypeError(
        `The module cannot be used: it was released with ${this.#owner.label}, which made it.`,
      )
  }
}

function describeOrThrow<T>(describe: () => T): T {
  try {
    return describe()
  } catch (error) {
    return rethrowTyped(error)
  }
}

function queueLoad(context: Context, image: () => Promise<Uint8Array>): Promise<DeviceModule> {
  const owner = context.activity.owner()
  return context.activity.enqueue(async () => {
    const bytes = await image()
    return new LoadedModule(
      context,
      owner,
      await context.engine.loadModule(bytes).catch(rethrowTyped),
    )
  })
}

export function compileModule(
  context: Context,
  source: unknown,
  options: unknown,
  site: CallSite,
): Promise<DeviceModule> {
  const text = checkText('The source', source)
  const { flags = [] } = checkOptions('compile()', options, ['flags'])
  const words = checkArray('flags', flags).map((flag) => checkText('Each flag', flag))
  requireGpu(context, 'CUDA kernels', site)
  return queueLoad(context, () => compileFor(context.engine, context.facts.device, text, words))
}

export function loadModule(context: Context, path: unknown, site: CallSite): Promise<DeviceModule> {
  const file = path instanceof URL ? path : checkText('The path', path)
  requireGpu(context, 'CUDA kernels', site)
  let image: Buffer
  try {
    image = readFileSync(file)
  } catch (error) {
    throw new TypeError(
      `device.load() takes the path of a PTX or cubin file: ${messageOf(error)}`,
      { cause: error },
    )
  }
  const flaw = findImageFlaw(image)
  if (flaw) throw new TypeError(`${String(file)} cannot be loaded: ${flaw}.`)
  // The driver's PTX parser takes a byte-order mark for a stray character.
  return queueLoad(context, async () =>
    image.subarray(image.toString('hex', 0, 3) === 'efbbbf' ? 3 : 0),
  )
}
