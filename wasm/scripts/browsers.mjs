// Finds the browsers that the tests drive, and installs those that are missing.
import { existsSync } from "node:fs";
import { BuildError, run, say, which } from "./host.mjs";
import { runTool } from "./packages.mjs";

/**
 * Installs Debian packages, if that can be done without asking for a password.
 * @param {string[]} packages
 * @returns {Promise<boolean>}
 */
async function aptInstall(packages) {
  if (!which("apt-get") || process.getuid?.() !== 0) return false;
  say(`installing ${packages.join(", ")}`);
  const options = { quiet: true, env: { DEBIAN_FRONTEND: "noninteractive" } };
  await run("apt-get", ["update"], options);
  await run("apt-get", ["install", "--yes", "--no-install-recommends", ...packages], options);
  return true;
}

/** @type {Record<"chromium" | "firefox" | "webkit" | "xvfb", { programs: string[], debian: string[] }>} */
const BROWSERS = {
  chromium: { programs: ["chromium", "chromium-browser", "google-chrome"], debian: ["chromium"] },
  firefox: { programs: ["firefox-esr", "firefox"], debian: ["firefox-esr"] },
  webkit: { programs: ["WebKitWebDriver"], debian: ["webkit2gtk-driver"] },
  xvfb: { programs: ["Xvfb"], debian: ["xvfb"] },
};

/**
 * The path of a browser's program: ONTRAIN_CHROMIUM and its like, or from the PATH, or newly installed.
 * @param {keyof typeof BROWSERS} name
 * @returns {Promise<string>}
 */
export async function ensureBrowser(name) {
  const { programs, debian } = BROWSERS[name];
  const variable = `ONTRAIN_${name.toUpperCase()}`;
  const path = process.env[variable] ?? which(...programs) ?? ((await aptInstall(debian)) && which(...programs));
  if (path) return path;
  if (name !== "chromium") {
    throw new BuildError(
      `${name} is missing. Run \`apt install ${debian.join(" ")}\`, or set ${variable} to its path.`,
    );
  }
  const downloaded = (await import("playwright-core")).chromium.executablePath();
  if (!existsSync(downloaded)) await runTool("playwright-core", ["install", "--no-shell", "chromium"]);
  return downloaded;
}
