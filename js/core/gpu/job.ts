// What a list of commands gives back: `webgpu::Results` of cpp/webgpu/device.h.
import { messageOf, OntrainError } from "../../errors.js";
import { type Device, USAGE } from "./device.js";

const MAP_READ = 1;
/** Small downloads share one buffer of this size, which the next job takes over. */
const SHARED_BYTES = 1 << 18;

const running = new Set<Promise<void>>();

/** Resolves when the next job ends. Polling by a timer would cost more than a small step does. */
export function anyJobEnds(): Promise<void> {
  return Promise.race(running);
}

interface Download {
  buffer: GPUBuffer;
  offset: number;
  bytes: number;
}

export class Job {
  isDone = false;
  failure: OntrainError | undefined;
  readonly downloads: Download[] = [];
  /** Pairs of nanoseconds. */
  readonly timestamps: Download[] = [];
  status: Download | undefined;
  readonly #device: Device;
  readonly #spare: GPUBuffer[];
  readonly #mapped = new Map<GPUBuffer, ArrayBuffer | undefined>();
  #shared: GPUBuffer | undefined;
  #sharedBytes = 0;

  /** @param spare - Where the shared buffer comes from, and goes back to. */
  constructor(device: Device, spare: GPUBuffer[]) {
    this.#device = device;
    this.#spare = spare;
  }

  /** `work` starts at once, and the job ends with it. */
  run(work: () => Promise<void>): this {
    const ending = work()
      .catch((error: unknown) => {
        const { lost } = this.#device;
        const advice = "Create a new session, from the last checkpoint if there is one.";
        const message = lost === undefined ? `The GPU failed (${messageOf(error)}).` : `The GPU was lost (${lost}).`;
        this.failure = error instanceof OntrainError ? error : new OntrainError("RUNTIME", `${message} ${advice}`);
      })
      .then(() => {
        this.isDone = true;
        running.delete(ending);
      });
    running.add(ending);
    return this;
  }

  /** A device copies only whole words, so this takes those around the bytes. */
  copy(encoder: GPUCommandEncoder, source: GPUBuffer, offset: number, bytes: number): Download {
    const before = offset % 4;
    const size = Math.ceil((before + bytes) / 4) * 4;
    const create = (length: number): GPUBuffer =>
      this.#device.raw.createBuffer({ size: length, usage: USAGE.mapRead | USAGE.copyTarget });
    const shares = this.#sharedBytes + size <= SHARED_BYTES;
    const buffer = shares ? (this.#shared ??= this.#spare.pop() ?? create(SHARED_BYTES)) : create(size);
    const start = shares ? this.#sharedBytes : 0;
    if (shares) this.#sharedBytes += size;
    this.#mapped.set(buffer, undefined);
    encoder.copyBufferToBuffer(source, offset - before, buffer, start, size);
    return { buffer, offset: start + before, bytes };
  }

  async map(): Promise<void> {
    const mapOne = async (buffer: GPUBuffer): Promise<void> => {
      const size = buffer === this.#shared ? this.#sharedBytes : buffer.size;
      await buffer.mapAsync(MAP_READ, 0, size);
      this.#mapped.set(buffer, buffer.getMappedRange(0, size));
    };
    await Promise.all([...this.#mapped.keys()].map(mapOne));
  }

  #bytesOf(download: Download | undefined): Uint8Array {
    const mapped = download && this.#mapped.get(download.buffer);
    return mapped ? new Uint8Array(mapped, download.offset, download.bytes) : new Uint8Array();
  }

  readStatus(target: Uint8Array): void {
    target.set(this.#bytesOf(this.status));
  }

  readDownload(index: number, target: Uint8Array): void {
    target.set(this.#bytesOf(this.downloads[index]));
  }

  secondsOfTimed(index: number): number {
    const [begin = 0n, end = 0n] = new BigUint64Array(this.#bytesOf(this.timestamps[index]).slice().buffer);
    return Math.max(0, Number(end - begin) / 1e9);
  }

  release(): void {
    for (const buffer of this.#mapped.keys()) {
      if (buffer !== this.#shared || !this.isDone || this.failure) {
        buffer.destroy();
        continue;
      }
      buffer.unmap();
      this.#spare.push(buffer);
    }
  }
}
