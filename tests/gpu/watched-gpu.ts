// Dawn, held to WebGPU's default limits, with a count of what it is asked for.
import { create } from "webgpu";

const dawn = create([]);
const UNIFORM = 64;

/** How often each method of the device or of a compute pass was called. */
export const calls: Record<string, number> = {};

/** The source of every shader so far. */
export const shaders = new Set<string>();

/** The bytes that have been sent to the device, and read back from it. */
export const traffic = { sent: 0, read: 0 };

export const faults = {
  /** The most that a binding may hold, for the sessions that are created from now on. */
  bindingBytes: Infinity,
  /** Storage buffers from this size on do not fit. */
  tooLarge: Infinity,
  loseDevice: (): void => undefined,
  /** The adapters that are asked for from now on pass for hardware. */
  isHardware: false,
};

function count<T extends object>(object: T, ...methods: (keyof T & string)[]): T {
  for (const method of methods) {
    const original = (object[method] as (...args: unknown[]) => unknown).bind(object);
    const counted = (...args: unknown[]) => {
      calls[method] = (calls[method] ?? 0) + 1;
      return original(...args);
    };
    Object.assign(object, { [method]: counted });
  }
  return object;
}

/** As a real device fails: it gives a buffer that nothing can use, and tells the error scope later. */
function limitMemory(device: GPUDevice): void {
  const [createBuffer, popErrorScope] = [device.createBuffer.bind(device), device.popErrorScope.bind(device)];
  device.createBuffer = (descriptor) => {
    const buffer = createBuffer(descriptor);
    if (descriptor.size < faults.tooLarge) return buffer;
    buffer.destroy();
    device.popErrorScope = async () => {
      device.popErrorScope = popErrorScope;
      await popErrorScope();
      return { message: "Not enough memory left." };
    };
    return buffer;
  };
}

async function requestDevice(adapter: GPUAdapter, descriptor: GPUDeviceDescriptor): Promise<GPUDevice> {
  const device = await adapter.requestDevice({ ...descriptor, requiredLimits: {} });
  faults.loseDevice = () => {
    device.destroy();
  };
  limitMemory(device);
  const { maxBufferSize, maxStorageBufferBindingSize } = device.limits;
  Object.defineProperty(device, "limits", {
    get: () => ({
      maxBufferSize,
      maxStorageBufferBindingSize: Math.min(maxStorageBufferBindingSize, faults.bindingBytes),
    }),
  });
  const createShaderModule = device.createShaderModule.bind(device);
  device.createShaderModule = (descriptor) => {
    shaders.add(descriptor.code);
    return createShaderModule(descriptor);
  };
  const createCommandEncoder = device.createCommandEncoder.bind(device);
  device.createCommandEncoder = () => {
    const encoder = createCommandEncoder();
    const beginComputePass = encoder.beginComputePass.bind(encoder);
    encoder.beginComputePass = (options) => count(beginComputePass(options), "dispatchWorkgroups");
    const copyBufferToBuffer = encoder.copyBufferToBuffer.bind(encoder);
    const copy = (source: GPUBuffer, from: number, target: GPUBuffer, to: number, bytes: number) => {
      traffic.read += bytes;
      copyBufferToBuffer(source, from, target, to, bytes);
    };
    return count(Object.assign(encoder, { copyBufferToBuffer: copy }), "finish");
  };
  const { queue } = device;
  const writeBuffer = queue.writeBuffer.bind(queue);
  queue.writeBuffer = (buffer, offset, data) => {
    if (!(buffer.usage & UNIFORM)) traffic.sent += data.byteLength;
    writeBuffer(buffer, offset, data);
  };
  Object.defineProperty(device, "queue", { value: queue });
  return count(device, "createBuffer", "createBindGroup", "createComputePipeline");
}

export const gpu = {
  async requestAdapter() {
    const adapter = await dawn.requestAdapter();
    if (!adapter) return null;
    const { limits, features } = adapter;
    const info = { isFallbackAdapter: !faults.isHardware };
    return {
      limits,
      features,
      info,
      requestDevice: (descriptor: GPUDeviceDescriptor) => requestDevice(adapter, descriptor),
    };
  },
};
