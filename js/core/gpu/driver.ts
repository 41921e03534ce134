// `webgpu::Device` of cpp/webgpu/device.h, for one state. C++ calls it, so no method may throw.
import { OntrainError } from "../../errors.js";
import { type Device, UNIFORM_WINDOW_BYTES, USAGE } from "./device.js";
import { Job } from "./job.js";
import { Timer } from "./timer.js";

/** `webgpu::Command`. */
const COMMAND_WORDS = 12;
const KIND = { dispatch: 0, timedDispatch: 1, download: 2, cut: 3 };
const STATUS_BYTES = 16;
const MOST_GROUPS = 65_535;
const CHUNK_BYTES = 1 << 24;

/** A status at which no shader writes. */
const STOPPED = new Uint32Array([0xffff_ffff]);

function outOfMemory(): OntrainError {
  const advice =
    "Use a smaller batch or `recompute`, or release other sessions. If it fails again, create a new session.";
  return new OntrainError("OUT_OF_MEMORY", `The GPU has run out of memory. ${advice}`);
}

interface Page {
  buffer: GPUBuffer;
  /** False if it could not be made or filled. */
  isWhole: Promise<boolean>;
}

export class Driver {
  readonly pageLimit: number;
  readonly #device: Device;
  readonly #pages = new Map<number, Page>();
  readonly #shaders: { source: string; pipeline?: GPUComputePipeline }[] = [];
  /** By their pages. */
  readonly #groups = new Map<string, GPUBindGroup>();
  readonly #spare: GPUBuffer[] = [];
  readonly #status: GPUBuffer;
  readonly #relay: GPUBuffer;
  #uniforms: GPUBuffer;

  constructor(device: Device) {
    const { maxBufferSize, maxStorageBufferBindingSize } = device.raw.limits;
    // Offsets are 32 bits, and some drivers take them for signed.
    this.pageLimit = Math.min(maxBufferSize, maxStorageBufferBindingSize, 2 ** 31 - 256);
    this.#device = device;
    this.#status = this.#buffer(STATUS_BYTES, USAGE.storage);
    this.#relay = this.#buffer(STATUS_BYTES, 0);
    this.#uniforms = this.#buffer(UNIFORM_WINDOW_BYTES, USAGE.uniform);
  }

  #buffer(size: number, usage: number): GPUBuffer {
    return this.#device.raw.createBuffer({ size, usage: usage | USAGE.copySource | USAGE.copyTarget });
  }

  #page(id: number | undefined): Page {
    return this.#pages.get(id as number) as Page;
  }

  createPage(id: number, bytes: number): void {
    const { raw } = this.#device;
    raw.pushErrorScope("out-of-memory");
    const buffer = this.#buffer(bytes, USAGE.storage);
    this.#pages.set(id, {
      buffer,
      isWhole: raw.popErrorScope().then(
        (error) => !error,
        () => true,
      ),
    });
  }

  destroyPage(id: number): void {
    this.#page(id).buffer.destroy();
    this.#pages.delete(id);
    this.#groups.clear();
  }

  write(id: number, offset: number, bytes: Uint8Array): void {
    const page = this.#page(id);
    try {
      this.#write(page.buffer, offset, bytes);
    } catch {
      // Once it is destroyed, the device refuses every job that would read what is missing.
      page.buffer.destroy();
      page.isWhole = Promise.resolve(false);
    }
  }

  /** By way of a copy: a device takes only whole words, and Node crashes on shared memory. */
  #write(buffer: GPUBuffer, offset: number, bytes: Uint8Array): void {
    for (let done = 0; done < bytes.length; done += CHUNK_BYTES) {
      const chunk = bytes.subarray(done, done + CHUNK_BYTES);
      const copy = new Uint8Array(Math.ceil(chunk.length / 4) * 4);
      copy.set(chunk);
      this.#device.raw.queue.writeBuffer(buffer, offset + done, copy);
    }
  }

  createShader(id: number, source: string): void {
    this.#shaders[id] = { source };
  }

  submit(commands: Uint8Array, uniforms: Uint8Array): Job {
    const { raw } = this.#device;
    const job = new Job(this.#device, this.#spare);
    return job.run(async () => {
      const pages = new Set<Page>();
      let errors;
      raw.pushErrorScope("validation");
      raw.pushErrorScope("out-of-memory");
      try {
        this.#writeUniforms(uniforms);
        this.#encode(new Uint32Array(commands.buffer, commands.byteOffset, commands.length / 4), job, pages);
      } finally {
        errors = Promise.all([raw.popErrorScope(), raw.popErrorScope()]);
      }
      const [mapping] = await Promise.allSettled([job.map(), errors]);
      const [memory, validation] = await errors;
      if (memory ?? (await Promise.all([...pages].map(({ isWhole }) => isWhole))).includes(false)) throw outOfMemory();
      if (validation) throw new Error(validation.message);
      if (mapping.status === "rejected") throw mapping.reason;
    });
  }

  #writeUniforms(uniforms: Uint8Array): void {
    if (this.#uniforms.size < uniforms.length + UNIFORM_WINDOW_BYTES) {
      this.#uniforms.destroy();
      this.#uniforms = this.#buffer(2 * uniforms.length + UNIFORM_WINDOW_BYTES, USAGE.uniform);
      this.#groups.clear();
    }
    this.#write(this.#uniforms, 0, uniforms);
  }

  #group(pages: Uint32Array): GPUBindGroup {
    const key = pages.join();
    let group = this.#groups.get(key);
    if (group) return group;
    const storage = [this.#status, ...Array.from(pages, (id) => this.#page(id).buffer)].map((buffer) => ({ buffer }));
    const resources = [{ buffer: this.#uniforms, size: UNIFORM_WINDOW_BYTES }, ...storage];
    const entries = resources.map((resource, binding) => ({ binding, resource }));
    group = this.#device.raw.createBindGroup({ layout: this.#device.layout(pages.length), entries });
    this.#groups.set(key, group);
    return group;
  }

  #encode(words: Uint32Array, job: Job, used: Set<Page>): void {
    const { raw } = this.#device;
    let encoder = raw.createCommandEncoder();
    let pass: GPUComputePassEncoder | undefined;
    const endPass = (): void => {
      pass?.end();
      pass = undefined;
    };
    const timer = new Timer(raw);
    raw.queue.writeBuffer(this.#status, 0, new Uint32Array(1));
    for (let at = 0; at < words.length; at += COMMAND_WORDS) {
      const [kind, id = 0, size = 0, offset = 0, pageCount = 0] = words.subarray(at, at + 5);
      const pages = words.subarray(at + 5, at + 5 + pageCount);
      for (const page of pages) used.add(this.#page(page));
      if (kind !== KIND.dispatch) endPass();
      if (kind === KIND.download) {
        job.downloads.push(job.copy(encoder, this.#page(pages[0]).buffer, offset, size));
      } else if (kind === KIND.cut) {
        this.#submitPart(encoder);
        encoder = raw.createCommandEncoder();
      } else {
        const shader = this.#shaders[id] as { source: string; pipeline?: GPUComputePipeline };
        const rows = Math.ceil(size / MOST_GROUPS);
        pass ??= encoder.beginComputePass(kind === KIND.timedDispatch ? { timestampWrites: timer.next() } : {});
        pass.setPipeline((shader.pipeline ??= this.#device.pipeline(shader.source, pageCount)));
        pass.setBindGroup(0, this.#group(pages), [offset]);
        pass.dispatchWorkgroups(Math.ceil(size / rows), rows);
      }
    }
    endPass();
    job.status = job.copy(encoder, this.#status, 0, STATUS_BYTES);
    timer.collect(encoder, job);
    raw.queue.submit([encoder.finish()]);
    timer.destroy();
  }

  /** If the device refuses this part, as it does when a page did not fit, the later ones find the job stopped. */
  #submitPart(encoder: GPUCommandEncoder): void {
    const { raw } = this.#device;
    const next = raw.createCommandEncoder();
    encoder.copyBufferToBuffer(this.#status, 0, this.#relay, 0, STATUS_BYTES);
    next.copyBufferToBuffer(this.#relay, 0, this.#status, 0, STATUS_BYTES);
    raw.queue.writeBuffer(this.#relay, 0, STOPPED);
    raw.queue.submit([encoder.finish()]);
    raw.queue.submit([next.finish()]);
  }

  destroy(): void {
    for (const { buffer } of this.#pages.values()) buffer.destroy();
    for (const buffer of [this.#status, this.#relay, this.#uniforms, ...this.#spare]) buffer.destroy();
  }
}
