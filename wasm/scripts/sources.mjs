// Fetches the C and C++ dependencies: from upstream, or else as Debian's source package of the same revision.
import { createHash } from "node:crypto";
import { mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { BuildError, cached, output, run, say, which } from "./host.mjs";

/** @typedef {{ name: string, repository: string, revision: string, debianSha256: string }} Dependency */

/**
 * Each revision is a commit, since a tag can be moved.
 * @type {Dependency[]}
 */
export const dependencies = [
  {
    name: "xnnpack",
    repository: "google/XNNPACK",
    revision: "4ea82e595b36106653175dcb04b2aa532660d0d8",
    debianSha256: "90bde2caef0f880f627bab0dc805a86c4b8070cd98e3243db3046ab3f3be1a99",
  },
  // XNNPACK's headers include its header.
  {
    name: "pthreadpool",
    repository: "Maratyszcza/pthreadpool",
    revision: "560c60d342a76076f0557a3946924c6478470044",
    debianSha256: "4cc3cbd933b28131d2a34edc54f76af9fb41bc490af5eae1a5bd3cd07ea90708",
  },
  {
    name: "protozero",
    repository: "mapbox/protozero",
    revision: "89a55ad2962cca3adbe8383a4b6d9a8411352ef2", // v1.8.1
    debianSha256: "6c7a896f1dc08435e8cd4f3780ff688cd0bfce6890599b755f6f3cb36398dc25",
  },
  {
    name: "flatbuffers",
    repository: "google/flatbuffers",
    revision: "0100f6a5779831fa7a651e4b67ef389a8752bd9b", // v23.5.26
    debianSha256: "0d309fd2c47bbbebd450e68d1419c336d53d1b8f5ce47e1f1f7f28f452fc6f3b",
  },
  {
    name: "xxhash",
    repository: "Cyan4973/xxHash",
    revision: "e626a72bc2321cd320e953a0ccf1584cad60f363", // v0.8.3
    debianSha256: "aae608dfe8213dfd05d909a57718ef82f30722c392344583d3f39050c7f29a80",
  },
  {
    name: "googletest",
    repository: "google/googletest",
    revision: "6910c9d9165801d8827d628cb72eb7ea9dd538c5", // v1.16.0
    debianSha256: "2f54382b5d13d6cd0be2afc524f1e510d37f8ba78c2d439c5bea64ef37e30d01",
  },
];

/**
 * @param {Dependency} dependency
 * @param {string} scratch
 */
async function fromUpstream({ repository, revision }, scratch) {
  const folder = join(scratch, "upstream");
  mkdirSync(folder);
  const options = { cwd: folder, quiet: true, env: { GIT_TERMINAL_PROMPT: "0" } };
  await run("git", ["init"], options);
  await run("git", ["fetch", "--depth=1", `https://github.com/${repository}.git`, revision], options);
  await run("git", ["checkout", "FETCH_HEAD"], options);
  rmSync(join(folder, ".git"), { recursive: true });
  return folder;
}

/** @type {Promise<string[]> | undefined} */
let aptOptions;

/** Options that point apt at Debian 13's sources, on the mirror it already uses, without touching its own state. */
async function prepareApt() {
  const mirror = output("apt-get", ["indextargets", "--format", "$(REPO_URI)", "Origin: Debian", "Label: Debian"]);
  const address = mirror?.split("\n")[0];
  if (!address) throw new BuildError("apt knows no Debian mirror. Run `apt-get update`.");
  /** @param {string} folder */
  const options = (folder) =>
    [
      `Dir::Etc::sourcelist=${folder}/sources.list`,
      "Dir::Etc::sourceparts=-",
      `Dir::State::Lists=${folder}/lists`,
      `Dir::Cache=${folder}/cache`,
    ].flatMap((option) => ["-o", option]);
  return options(
    await cached("debian-sources", async (scratch) => {
      for (const folder of ["lists/partial", "cache/archives"]) mkdirSync(join(scratch, folder), { recursive: true });
      // An older Debian lacks the release's key. Each tarball is checked against its pinned hash instead.
      writeFileSync(join(scratch, "sources.list"), `deb-src [trusted=yes] ${address} trixie main\n`);
      await run("apt-get", [...options(scratch), "--error-on=any", "update"], { quiet: true });
      return scratch;
    }),
  );
}

/**
 * @param {Dependency} dependency
 * @param {string} scratch
 */
async function fromDebian({ name, debianSha256 }, scratch) {
  const options = await (aptOptions ??= prepareApt());
  const download = ["source", "--download-only", "--tar-only", `${name}/trixie`];
  await run("apt-get", [...options, ...download], { cwd: scratch, quiet: true });
  const tarball = readdirSync(scratch)
    .filter((file) => file.includes(".orig.tar"))
    .map((file) => join(scratch, file))
    .find((path) => createHash("sha256").update(readFileSync(path)).digest("hex") === debianSha256);
  if (!tarball) throw new BuildError(`Debian's ${name} is not the pinned revision.`);
  const folder = join(scratch, "debian");
  mkdirSync(folder);
  await run("tar", ["--no-same-owner", "-xf", tarball, "-C", folder]);
  // Most tarballs have a single top folder, but not all.
  const entries = readdirSync(folder);
  return entries.length === 1 ? join(folder, ...entries) : folder;
}

/**
 * The folder of each dependency, by name.
 * @returns {Promise<Record<string, string>>}
 */
export async function ensureSources() {
  /** @type {Record<string, string>} */
  const folders = {};
  let upstreamFailed = false;
  for (const dependency of dependencies) {
    const { name, revision } = dependency;
    folders[name] = await cached(`sources/${name}-${revision.slice(0, 12)}`, async (scratch) => {
      say(`fetching ${name}`);
      if (upstreamFailed) return fromDebian(dependency, scratch);
      return fromUpstream(dependency, scratch).catch((/** @type {unknown} */ error) => {
        if (!which("apt-get")) throw error;
        say("GitHub cannot be reached, so Debian's source packages are used");
        upstreamFailed = true;
        return fromDebian(dependency, scratch);
      });
    });
  }
  return folders;
}
