import { platform } from "#platform";
import { OntrainError } from "../errors.js";

/** The options of `configure`. */
export interface RuntimeOptions {
  /** How many threads compute, from 1 to 64. The default is the number of cores, at most 8. */
  threads?: number;
  /**
   * Whether the core runs in a worker of its own. The default is true on a page's main thread, and false in a worker
   * and in Node. A page must not block, so false on its main thread means one thread.
   */
  worker?: boolean;
  /** The folder that holds the package's `dist/assets` files, if they are not where the package or bundler put them. */
  assetsUrl?: string | URL;
  /** The most that the WebAssembly heap may grow to. The default and the upper limit are 4 GiB. */
  maxMemoryBytes?: number;
  /** In place of `navigator.gpu`: in Node, what `create([])` of the `webgpu` package returns. Not with `worker`. */
  gpu?: { requestAdapter(): Promise<unknown> };
}

/** Options with their defaults filled in. */
export type Settings = Required<Omit<RuntimeOptions, "assetsUrl" | "gpu">> & Pick<RuntimeOptions, "assetsUrl" | "gpu">;

const MAX_THREADS = 64;
const MAX_DEFAULT_THREADS = 8;
const MAX_HEAP_BYTES = 2 ** 32;

const RULES: Record<string, { expected: string; accepts: (value: unknown) => boolean }> = {
  threads: {
    expected: `a whole number from 1 to ${MAX_THREADS}`,
    accepts: (value) => typeof value === "number" && Number.isInteger(value) && value >= 1 && value <= MAX_THREADS,
  },
  worker: { expected: "true or false", accepts: (value) => typeof value === "boolean" },
  assetsUrl: { expected: "a string or a URL", accepts: (value) => typeof value === "string" || value instanceof URL },
  maxMemoryBytes: { expected: "a positive number", accepts: (value) => typeof value === "number" && value >= 1 },
  gpu: {
    expected: "a GPU object, as create([]) of the webgpu package returns",
    accepts: (value) => typeof value === "object" && value !== null && "requestAdapter" in value,
  },
};

function refuse(problem: string): never {
  throw new OntrainError("INVALID_ARGUMENT", `configure: ${problem}.`);
}

/** Relative addresses are resolved at once, since a page's own may change before the runtime starts. */
function toFolderUrl(location: string | URL): string {
  try {
    const url = platform.resolve(String(location));
    if (!url.pathname.endsWith("/")) url.pathname += "/";
    return url.href;
  } catch {
    return refuse(`\`assetsUrl\` is not a valid address: "${String(location)}"`);
  }
}

/** A copy of valid options, in a form that can be compared with `===`. */
export function checkOptions(given: unknown): RuntimeOptions {
  if (typeof given !== "object" || given === null) refuse("the options must be an object");
  for (const [name, value] of Object.entries(given)) {
    const rule = Object.hasOwn(RULES, name) ? RULES[name] : undefined;
    if (!rule) refuse(`there is no option \`${name}\`. The options are ${Object.keys(RULES).join(", ")}`);
    if (value !== undefined && !rule.accepts(value)) refuse(`\`${name}\` must be ${rule.expected}`);
  }
  const options: RuntimeOptions = { ...given };
  if (options.gpu && withDefaults(options).worker)
    refuse("`gpu` cannot be sent to a worker, so it needs `worker: false`");
  if (options.assetsUrl !== undefined) options.assetsUrl = toFolderUrl(options.assetsUrl);
  options.maxMemoryBytes &&= Math.min(Math.floor(options.maxMemoryBytes), MAX_HEAP_BYTES);
  return options;
}

export function withDefaults(options: RuntimeOptions): Settings {
  return {
    ...options,
    threads: options.threads ?? Math.min(platform.cores(), MAX_DEFAULT_THREADS),
    worker: options.worker ?? platform.onPage(),
    maxMemoryBytes: options.maxMemoryBytes ?? MAX_HEAP_BYTES,
  };
}
