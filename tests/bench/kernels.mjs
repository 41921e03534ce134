// Builds and runs kernels.cpp. Usage: kernels.mjs [--simd128] [THREADS [WORD]]
import { join } from "node:path";
import { build } from "../../wasm/scripts/cmake.mjs";
import { main, run } from "../../wasm/scripts/host.mjs";
import { ensureToolchain } from "../../wasm/scripts/toolchain.mjs";

const args = process.argv.slice(2);
const program = args.includes("--simd128") ? "kernel_bench" : "kernel_bench_relaxed";

await main(async () => {
  const folder = await build("wasm", [program]);
  // Node 20 has no relaxed SIMD, but the Node that comes with the toolchain has.
  const { env } = await ensureToolchain();
  const rest = args.filter((arg) => arg !== "--simd128");
  await run("node", ["--no-liftoff", join(folder, `${program}.cjs`), ...rest], { env });
});
