// The entry of each script in dist/assets: the core, with one binary's glue. The same file is imported in place, runs
// as the core's worker, and runs as each thread, so that a browser downloads it once.
import type { RuntimeModule } from "#glue";
import { enginePlatform } from "#worker";
import { DeviceKeeper } from "../core/gpu/device.js";
import { createCore } from "../core/index.js";
import { messageOf } from "../errors.js";
import { ignore } from "../util/tasks.js";
import { createMemory, instantiate, startThreads, tensorBudget } from "./module.js";
import type { Port, Reply, Request } from "./protocol.js";
import { Server } from "./server.js";

export interface StartOptions {
  module: WebAssembly.Module;
  /** This script's own address, for the threads. */
  script: string;
  shared: boolean;
  threads: number;
  maxMemoryBytes: number;
}

export interface Started {
  threads: number;
  /** Why there is less than was asked for. */
  reasons: string[];
}

export interface Usage {
  heapBytes: number;
  usedBytes: number;
}

/** Ends the threads. `crashed` says that the module must not be entered again. */
export type Stop = (crashed: boolean) => void;

type Methods = Record<string, (...args: never[]) => unknown>;

/** Answers calls at a port. The runtime's own methods begin with `$`, and `$start` adds the core's. */
export function serve(port: Port<Reply, Request>): Stop {
  let threaded: RuntimeModule | undefined;
  const devices = new DeviceKeeper();

  async function start(options: StartOptions): Promise<Started> {
    const reasons = [];
    const { memory, maxBytes } = createMemory(options.maxMemoryBytes, options.shared);
    if (maxBytes < options.maxMemoryBytes) {
      reasons.push(`A larger memory was refused, so the heap stops at ${maxBytes / 2 ** 20} MiB.`);
    }
    const { module, exports } = await instantiate(options.module, memory);
    if (options.threads > 1) {
      threaded = module;
      await startThreads(module, options.script, options.threads).catch((error: unknown) => {
        reasons.push(`The threads did not start, so there is one: ${messageOf(error)}`);
      });
    }
    module.setMemoryLimit(Math.min(options.maxMemoryBytes, tensorBudget(maxBytes)));
    const $usage = (): Usage => ({ heapBytes: module.heapBytes(), usedBytes: module.usedBytes() });
    // It enters its functions in the core's table. Only this thread ever calls them.
    const $addGpu = (part: WebAssembly.Module): Promise<void> =>
      WebAssembly.instantiate(part, { primary: exports }).then(ignore);
    Object.assign(methods, createCore(module as RuntimeModule & Parameters<typeof createCore>[0], devices), {
      $usage,
      $addGpu,
    });
    return { threads: module.threadCount(), reasons };
  }

  const methods: Methods = { $build: () => BUILD_ID, $start: start };
  const server = new Server(port, (method, args) => methods[method]?.(...(args as never[])));

  return (crashed) => {
    server.close();
    devices.close();
    // A call that is still unwinding must not wait for threads that are gone.
    if (!crashed) threaded?.setThreadCount(1);
    threaded?.PThread.terminateAllThreads();
  };
}

const port = enginePlatform.portToCaller();
if (port) serve(port);
