// Checks formatting, lint and types.
// Usage: lint.mjs [--changed | PATH...] [--fix] [--no-tidy]
// --changed takes the files that differ from the upstream branch. --fix rewrites what can be mended by rule.
import { existsSync } from "node:fs";
import { join } from "node:path";
import { BuildError, main, output, root, run, say } from "./host.mjs";
import { runTool } from "./packages.mjs";
import { tidy } from "./tidy.mjs";
import { condaEnvironment } from "./toolchain.mjs";

const args = process.argv.slice(2);
const fix = args.includes("--fix");

/** @param {...string} words */
const git = (...words) => (output("git", words) ?? "").split("\n").filter(Boolean);

function chosenFiles() {
  const paths = args.filter((arg) => !arg.startsWith("--"));
  const untracked = git("ls-files", "--others", "--exclude-standard", "--", ...paths);
  const [base = "HEAD"] = git("merge-base", "HEAD", "@{upstream}");
  const tracked = args.includes("--changed") ? git("diff", "--name-only", base) : git("ls-files", "--", ...paths);
  return [...tracked, ...untracked].filter((file) => existsSync(join(root, file)));
}

/**
 * A linter of a pinned version, since each version formats and warns a little differently.
 * @param {string} name
 * @param {string[]} packages
 * @param {string} program
 */
async function pinned(name, packages, program) {
  const advice = `Linting needs ${packages.join(" and ")} from conda-forge.`;
  return join(await condaEnvironment(name, packages, advice), "bin", program);
}

/** @param {string} program */
const clangTool = (program) => pinned("clang-tools-22.1.0", ["clang-tools=22.1.0"], program);
/** @param {string} program */
const pythonTool = (program) => pinned("python-tools-1", ["ruff=0.16.9", "mypy=1.20.0", "python=3.12"], program);

/** @type {{ name: string, pattern: RegExp, check: (files: string[]) => Promise<void> }[]} */
const checks = [
  {
    name: "clang-format",
    pattern: /\.(cpp|c|h)$/,
    check: async (files) => run(await clangTool("clang-format"), [...(fix ? ["-i"] : ["-n", "-Werror"]), ...files]),
  },
  {
    name: "oxlint",
    pattern: /\.(ts|mjs|js)$/,
    check: (files) => runTool("oxlint", ["--type-aware", "--deny-warnings", ...(fix ? ["--fix"] : []), ...files]),
  },
  {
    name: "prettier",
    pattern: /\.(ts|mjs|js|css|html)$|^[^/]*\.json$/,
    check: (files) => runTool("prettier", [fix ? "--write" : "--check", "--log-level=warn", ...files]),
  },
  { name: "tsc (library)", pattern: /^js\//, check: () => runTool("tsc", ["-p", "js"]) },
  { name: "tsc (scripts and demos)", pattern: /^(wasm\/.*\.mjs|demos\/.*\.ts)$/, check: () => runTool("tsc", []) },
  {
    name: "ruff",
    pattern: /\.py$/,
    async check(files) {
      const ruff = await pythonTool("ruff");
      await run(ruff, ["format", "--quiet", ...(fix ? [] : ["--check"]), ...files]);
      await run(ruff, ["check", "--quiet", ...(fix ? ["--fix"] : []), ...files]);
    },
  },
  {
    name: "mypy",
    pattern: /\.py$/,
    async check(files) {
      // Each folder of scripts is a program of its own, and two may have a module of the same name.
      for (const folder of new Set(files.map((file) => join(file, "..")))) {
        await run(await pythonTool("mypy"), ["--strict", ...MYPY_WITHOUT_STUBS, "--no-error-summary", folder]);
      }
    },
  },
  {
    name: "clang-tidy",
    pattern: args.includes("--no-tidy") ? /^$/ : /\.cpp$/,
    check: async (files) => tidy(await clangTool("clang-tidy"), files),
  },
];

/** PyTorch and its kin are not installed for linting, so their types are unknown. */
const MYPY_WITHOUT_STUBS = [
  "--ignore-missing-imports",
  "--allow-subclassing-any",
  "--allow-untyped-decorators",
  "--no-warn-return-any",
  "--no-warn-unused-ignores",
];

await main(async () => {
  const files = chosenFiles();
  const failed = [];
  for (const { name, pattern, check } of checks) {
    const matching = files.filter((file) => pattern.test(file));
    if (matching.length === 0) continue;
    try {
      await check(matching);
    } catch (error) {
      if (!(error instanceof BuildError)) throw error;
      say(error.message);
      failed.push(name);
    }
  }
  if (failed.length > 0) throw new BuildError(`failed: ${failed.join(", ")}`);
  say(`${files.length} files are clean`);
});
