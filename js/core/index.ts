// What runs beside the WebAssembly module: on a page, in the worker. Files are read and stored from here, so that they
// never cross the main thread. The caller's side keeps the calls on one object from overlapping.
import { move, movedBuffers } from "../runtime/protocol.js";
import { adapterMethods } from "./adapters.js";
import type { DeviceKeeper } from "./gpu/device.js";
import { type NativeModule, throwReturnedErrors } from "./native.js";
import { Objects } from "./objects.js";
import { sessionMethods } from "./sessions.js";
import { stateMethods } from "./states.js";

/** The methods that `runtime.call` reaches. */
export function createCore(module: NativeModule, devices: DeviceKeeper) {
  throwReturnedErrors(module);
  const objects = new Objects();
  const methods = {
    ...sessionMethods(module, objects, devices),
    ...stateMethods(module, objects),
    ...adapterMethods(module, objects),
    release(id: number): void {
      objects.release(id);
    },
  };
  return {
    ...methods,
    /** Calls one of the methods above, and adds the revision that the state of `id` has afterwards. */
    async withRevision(method: keyof typeof methods, id: number, ...args: unknown[]) {
      const value = await (methods[method] as (...args: unknown[]) => unknown)(id, ...args);
      return move({ value, revision: objects.get(id, "state").revision() }, movedBuffers([value]));
    },
  };
}
