import { type Engine, toFailure } from '../../../shared/addon/types.ts'
import { findCompilers } from '../../../shared/machine/nvrtc.ts'
import { CudaError } from '../../../shared/protocol/errors.ts'
import type { DeviceFacts } from '../../../shared/protocol/facts.ts'
import { indent } from '../../../shared/text.ts'

/** A cubin for this GPU, from the first NVRTC that loads. */
export async function compileFor(
  engine: Engine,
  { computeCapability = '', cudaVersion = '' }: DeviceFacts,
  source: string,
  options: string[],
): Promise<Uint8Array> {
  const hasArchitecture = options.some((option) => /^(-arch|--gpu-architecture)\b/.test(option))
  const architecture = hasArchitecture ? [] : [`-arch=sm_${computeCapability.replace('.', '')}`]
  const tried: string[] = []
  for (const { libraries, includes } of findCompilers(
    process.env,
    Number.parseInt(cudaVersion, 10),
  )) {
    const words = [...architecture, ...options, ...includes.map((folder) => `-I${folder}`)]
    const made = await engine.compile(libraries, source, words).catch((error: unknown) => {
      tried.push(toFailure(error).message)
    })
    if (!made) continue
    const { result, log, cubin } = made
    if (result === 0 && cubin.length > 0) return cubin
    const message =
      result === 0
        ? 'it made no cubin. Give -arch a real architecture, such as sm_90'
        : 'the source did not compile'
    throw new CudaError({ call: 'nvrtcCompileProgram', message, result, warning: log.trim() })
  }
  throw new Error(
    `device.compile() needs NVRTC of CUDA ${cudaVersion} or an earlier major release, and none loaded. Tried:\n${indent(tried.join('\n'))}\n` +
      'Install the CUDA toolkit or the nvidia-cuda-nvrtc wheel, or set CUDA_HOME. device.load() takes PTX or a cubin, and needs neither.',
  )
}
