// A stock Flower server on loopback, for the federated demo and the tests.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:net";
import { tmpdir } from "node:os";
import { delimiter, join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { BuildError, cache, output, run, say } from "./host.mjs";
import { condaEnvironment } from "./toolchain.mjs";

const FLOWER = "1.42.0";

async function recentPython() {
  const probe = "import ensurepip, sys; assert sys.version_info >= (3, 11)";
  if (output("python3", ["-c", probe]) !== undefined) return "python3";
  const advice = "Flower needs Python 3.11 or later, with its venv module.";
  return join(await condaEnvironment("python-3.12", ["python=3.12"], advice), "bin/python");
}

/** The folder of Flower's programs, in a virtual environment that is made on first use. */
export async function ensureFlower() {
  // An environment cannot be moved, so it is made in place and marked when complete.
  const prefix = join(cache, `flower-${FLOWER}`);
  const [marker, bin] = [join(prefix, ".complete"), join(prefix, "bin")];
  if (existsSync(marker)) return bin;
  say(`installing Flower ${FLOWER} in ${prefix}`);
  await run(await recentPython(), ["-m", "venv", "--clear", prefix], { quiet: true });
  await run(join(bin, "python"), ["-m", "pip", "install", `flwr==${FLOWER}`], { quiet: true });
  writeFileSync(marker, "");
  return bin;
}

export async function freePort() {
  const server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  const { port } = /** @type {import("node:net").AddressInfo} */ (server.address());
  await once(server.close(), "close");
  return port;
}

/** A SuperLink, and the programs that are started beside it. Whoever reaches its port can run Python. */
export class SuperLink {
  /** The last that its programs have printed. */
  log = "";
  /** @type {number | undefined} */
  pid;
  home = mkdtempSync(join(tmpdir(), "ontrain-flower-"));
  /** @type {Set<import("node:child_process").ChildProcess>} */
  #children = new Set();
  #bin;

  /**
   * @param {string} bin
   * @param {number} port
   */
  constructor(bin, port) {
    this.#bin = bin;
    this.address = `127.0.0.1:${port}`;
    this.url = `http://${this.address}`;
    process.once("exit", this.stop);
  }

  /** @param {{ port?: number }} [options] */
  static async start({ port } = {}) {
    port ??= await freePort();
    const link = new SuperLink(await ensureFlower(), port);
    const connection = `[superlink]\ndefault = "local"\n[superlink.local]\naddress = "${link.address}"\ninsecure = true\n`;
    writeFileSync(join(link.home, "config.toml"), connection);
    const server = link.spawn("flower-superlink", ["--insecure", "--host", "127.0.0.1", "--port", String(port)]);
    link.pid = server.pid;
    while (!(await fetch(`${link.url}/health`).catch(() => undefined))?.ok) {
      if ((server.exitCode ?? server.signalCode) !== null) {
        link.stop();
        throw new BuildError(`The SuperLink did not start:\n${link.log}`);
      }
      await sleep(200);
    }
    return link;
  }

  /**
   * Starts one of Flower's programs, with its telemetry off.
   * @param {string} program
   * @param {string[]} args
   */
  spawn(program, args) {
    const env = {
      ...process.env,
      PATH: `${this.#bin}${delimiter}${process.env.PATH ?? ""}`,
      FLWR_HOME: this.home,
      FLWR_TELEMETRY_ENABLED: "0",
      FLWR_DISABLE_UPDATE_CHECK: "1",
      FLWR_DISABLE_RUNTIME_DEPENDENCY_INSTALLATION: "1",
      PYTHONUNBUFFERED: "1",
    };
    // In a group of its own, so that the processes which it starts end with it.
    const child = spawn(join(this.#bin, program), args, { env, detached: true, stdio: ["ignore", "pipe", "pipe"] });
    for (const stream of [child.stdout, child.stderr]) {
      stream.on("data", (text) => (this.log = (this.log + String(text)).slice(-4000)));
    }
    this.#children.add(child);
    return child;
  }

  /**
   * Runs a Flower app. The process prints the app's log, and ends with it.
   * @param {string} folder
   * @param {string[]} [args]
   */
  runApp(folder, args = []) {
    return this.spawn("flwr", ["run", folder, "local", "--stream", ...args]);
  }

  stop = () => {
    process.off("exit", this.stop);
    for (const { pid } of this.#children) {
      try {
        if (pid) process.kill(-pid, "SIGKILL");
      } catch {
        // It has ended already.
      }
    }
    this.#children.clear();
    rmSync(this.home, { recursive: true, force: true, maxRetries: 5 });
  };
}
