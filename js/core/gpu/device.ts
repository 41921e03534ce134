// The one GPU device of a core, and the pipelines that all its sessions share.
import { messageOf, OntrainError } from "../../errors.js";

/** `GPUBufferUsage` and `GPUShaderStage`, which Node has no globals for. */
export const USAGE = { mapRead: 1, copySource: 4, copyTarget: 8, uniform: 64, storage: 128, queryResolve: 512 };
const COMPUTE_STAGE = 4;

/** `kUniformWindow` of cpp/webgpu/device.h. */
export const UNIFORM_WINDOW_BYTES = 4096;

export class Device {
  /** Why it was lost, once it is. */
  lost: string | undefined;
  readonly #layouts: GPUBindGroupLayout[] = [];
  readonly #pipelines = new Map<string, GPUComputePipeline>();

  /** @param gpu - Held, since Node hangs once it is collected. */
  private constructor(
    readonly gpu: GPU,
    readonly raw: GPUDevice,
    readonly isSoftware: boolean,
  ) {
    void raw.lost.then(({ message }) => (this.lost = message));
  }

  static async open(given: GPU | undefined): Promise<Device> {
    const gpu = given ?? (globalThis.navigator as Partial<Navigator> | undefined)?.gpu;
    const refusal = (reason: string): Error =>
      new OntrainError("UNSUPPORTED", `The backend "webgpu" cannot start: ${reason} The backend "cpu" works anywhere.`);
    if (!gpu) {
      throw refusal(
        "there is no navigator.gpu. A page needs HTTPS and a browser with WebGPU, and Node configure({ gpu }).",
      );
    }
    try {
      const adapter = await gpu.requestAdapter({ powerPreference: "high-performance" });
      if (!adapter) throw new Error("no adapter was offered. The GPU or its driver may be missing or blocked.");
      const { maxBufferSize, maxStorageBufferBindingSize } = adapter.limits;
      const requiredFeatures = (["timestamp-query"] as const).filter((feature) => adapter.features.has(feature));
      const requiredLimits = { maxBufferSize, maxStorageBufferBindingSize };
      const raw = await adapter.requestDevice({ requiredFeatures, requiredLimits });
      // Older browsers have the flag on the adapter itself.
      const flagged = [adapter, adapter.info] as ({ isFallbackAdapter?: boolean } | undefined)[];
      return new Device(
        gpu,
        raw,
        flagged.some((each) => each?.isFallbackAdapter),
      );
    } catch (error) {
      throw refusal(messageOf(error));
    }
  }

  /** The uniforms, the status, and this many pages. */
  layout(pages: number): GPUBindGroupLayout {
    return (this.#layouts[pages] ??= this.raw.createBindGroupLayout({
      entries: Array.from({ length: 2 + pages }, (_, binding) => ({
        binding,
        visibility: COMPUTE_STAGE,
        buffer: binding === 0 ? { type: "uniform", hasDynamicOffset: true } : { type: "storage" },
      })),
    }));
  }

  pipeline(code: string, pages: number): GPUComputePipeline {
    let pipeline = this.#pipelines.get(code);
    if (pipeline) return pipeline;
    const layout = this.raw.createPipelineLayout({ bindGroupLayouts: [this.layout(pages)] });
    pipeline = this.raw.createComputePipeline({ layout, compute: { module: this.raw.createShaderModule({ code }) } });
    this.#pipelines.set(code, pipeline);
    return pipeline;
  }
}

/** Opens a device when one is first wanted, and again after a loss. */
export class DeviceKeeper {
  #opening: Promise<Device | undefined> = Promise.resolve(undefined);

  open(gpu: GPU | undefined): Promise<Device> {
    const opening = this.#opening.then((last) => (last && last.lost === undefined ? last : Device.open(gpu)));
    this.#opening = opening.catch(() => undefined);
    return opening;
  }

  /** Undefined if a real GPU has been opened. */
  whyNoHardware(gpu: GPU | undefined): Promise<string | undefined> {
    const verdict = ({ isSoftware }: Device) =>
      isSoftware ? "The only WebGPU adapter is a software one, which is slower than the CPU back end." : undefined;
    return this.open(gpu).then(verdict, messageOf);
  }

  close(): void {
    void this.#opening.then((device) => device?.raw.destroy());
  }
}
