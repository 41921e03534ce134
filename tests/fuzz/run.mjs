// Builds the libFuzzer targets with ASan and UBSan, and runs each for 20 minutes.
// Usage: npm run fuzz -- [TARGET...] [-LIBFUZZER_OPTION=VALUE...], such as `npm run fuzz -- model -max_total_time=60`.
// Corpora and findings are kept in build/fuzz-corpus. To repeat a finding: build/fuzz/TARGET_fuzzer FILE.
import { copyFileSync, mkdirSync, readdirSync, statSync } from "node:fs";
import { join } from "node:path";
import { build } from "../../wasm/scripts/cmake.mjs";
import { BuildError, main, root, run, say } from "../../wasm/scripts/host.mjs";

const MAX_SEED_BYTES = 32_000;

/**
 * The fixtures that seed each target.
 * @type {Record<string, RegExp>}
 */
const seeds = { adapter: /\.onnx_adapter$/, checkpoint: /checkpoint$/, onnx: /\.onnx$/, model: /\.onnx$/ };

/**
 * @param {string} corpus
 * @param {RegExp} pattern
 */
function seed(corpus, pattern) {
  mkdirSync(corpus, { recursive: true });
  const fixtures = join(root, "tests/fixtures");
  for (const name of readdirSync(fixtures, { recursive: true, encoding: "utf8" })) {
    const path = join(fixtures, name);
    if (pattern.test(name) && statSync(path).isFile() && statSync(path).size <= MAX_SEED_BYTES) {
      copyFileSync(path, join(corpus, name.replaceAll("/", "-")));
    }
  }
}

await main(async () => {
  const args = process.argv.slice(2);
  const named = args.filter((arg) => !arg.startsWith("-"));
  for (const target of named.length > 0 ? named : Object.keys(seeds)) {
    const pattern = seeds[target];
    if (!pattern) throw new BuildError(`The targets are ${Object.keys(seeds).join(", ")}, not ${target}.`);
    const folder = await build("fuzz", [`${target}_fuzzer`]);
    const corpus = join(root, "build/fuzz-corpus", target);
    seed(corpus, pattern);
    say(`fuzzing ${target}`);
    const options = ["-max_total_time=1200", "-timeout=60", `-artifact_prefix=${corpus}-`, "-print_final_stats=1"];
    options.push(...args.filter((arg) => arg.startsWith("-")));
    await run(join(folder, `${target}_fuzzer`), [...options, corpus], { env: { UBSAN_OPTIONS: "print_stacktrace=1" } });
  }
});
