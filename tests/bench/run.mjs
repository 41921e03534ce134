// Starts bench.ts, since Node 20 cannot import TypeScript.
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { main, root } from "../../wasm/scripts/host.mjs";
import { ensurePackages } from "../../wasm/scripts/packages.mjs";

await main(async () => {
  await ensurePackages();
  const { build } = await import("esbuild");
  const outfile = join(root, "build/bench/bench.mjs");
  await build({
    entryPoints: [join(root, "tests/bench/bench.ts")],
    outfile,
    bundle: true,
    format: "esm",
    platform: "node",
    packages: "external",
    external: [join(root, "wasm/scripts/*")],
  });
  const { runBenchmark } = await import(pathToFileURL(outfile).href);
  await runBenchmark();
});
