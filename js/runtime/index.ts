// The process's one runtime: its options, its start on first use, and its end.
import { OntrainError } from "../errors.js";
import type { RuntimeInfo } from "./launch.js";
import { checkOptions, type RuntimeOptions, withDefaults } from "./options.js";
import { Runtime } from "./runtime.js";

export type { Runtime, RuntimeInfo, RuntimeOptions };

let configured: RuntimeOptions = {};
let current: Runtime | undefined;

/** The running runtime, started now if there is none. Objects keep the one that they were made in. */
export function currentRuntime(): Runtime {
  if (!current || current.closed) current = new Runtime(configured);
  return current;
}

/** What `configure` was given in place of `navigator.gpu`. */
export function configuredGpu(): GPU | undefined {
  return configured.gpu as GPU | undefined;
}

/**
 * Sets how the runtime starts. It is optional, and must come before the first call that reaches the core, or after
 * {@link shutdown}. The options replace those of any earlier call, and outlast `shutdown`.
 *
 * @throws {@link OntrainError} `INVALID_ARGUMENT` if an option is invalid, or differs from the running runtime's.
 */
export function configure(options: RuntimeOptions): void {
  const checked = checkOptions(options);
  if (!current || current.closed) {
    configured = checked;
    return;
  }
  const running: Record<string, unknown> = withDefaults(configured);
  for (const [name, value] of Object.entries(checked)) {
    if (value === undefined || value === running[name]) continue;
    throw new OntrainError(
      "INVALID_ARGUMENT",
      `The runtime has already started with another \`${name}\`. Call configure() first, or after shutdown().`,
    );
  }
}

/**
 * Fills in options that `configure` has not set, unless the runtime has started.
 * @internal
 */
export function preferOptions(options: RuntimeOptions): void {
  if (!current || current.closed) configured = { ...options, ...configured };
}

/** Starts the runtime if need be, and tells how it runs and how much memory it holds. */
export function runtimeInfo(): Promise<RuntimeInfo> {
  return currentRuntime().info();
}

/**
 * Frees the heap, the worker and the threads. Every session, state and adapter is released, and pending calls reject
 * with `RELEASED`. A `fit` that has been aborted saves first. The next call starts a new runtime.
 */
export async function shutdown(): Promise<void> {
  await current?.close();
}
