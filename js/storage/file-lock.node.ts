// A lock that is a file, "PID START [exact]". Process ids are used again, so the start tells whose it is.
import { readFileSync, rmSync, statSync, writeFileSync } from "node:fs";
import { rm, utimes } from "node:fs/promises";

import { ignore } from "../util/tasks.js";
import type { Unlock } from "./place.js";

/** Where another process's start cannot be known, its lock lapses unless it keeps touching the file. */
const TOUCH_MILLISECONDS = 30_000;
const LAPSE_MILLISECONDS = 10 * 60_000;
/** A lock is empty from its creation until its holder has written it, which takes far less. */
const WRITE_MILLISECONDS = 5000;

const codeOf = (error: unknown): string | undefined => (error as NodeJS.ErrnoException).code;

export function isRunning(pid: number): boolean {
  try {
    return pid > 0 && process.kill(pid, 0);
  } catch (error) {
    return codeOf(error) === "EPERM";
  }
}

/** In milliseconds since the machine started. Only Linux tells. */
function exactStart(pid: number): number | undefined {
  try {
    // The 22nd field, in hundredths of a second. The second, in brackets, may hold spaces.
    const status = readFileSync(`/proc/${String(pid)}/stat`, "utf8");
    return Number(status.slice(status.lastIndexOf(")") + 2).split(" ")[19]) * 10 || undefined;
  } catch {
    return undefined;
  }
}

function roughOwnStart(): number {
  return Math.round(Number(process.hrtime.bigint()) / 1e6 - process.uptime() * 1000);
}

function isHeld(lock: string): boolean {
  const [id, start, exact] = readFileSync(lock, "utf8").split(" ");
  const [pid, age] = [Number(id), Date.now() - statSync(lock).mtimeMs];
  if (!id) return age < WRITE_MILLISECONDS;
  if (!isRunning(pid)) return false;
  const actual = pid === process.pid && !exact ? roughOwnStart() : exactStart(pid);
  if (actual === undefined) return age < LAPSE_MILLISECONDS;
  return Math.abs(actual - Number(start)) <= (exact ? 0 : 1000);
}

/** Gives undefined if a live process holds the lock. Synchronous, so that no fit of this thread comes in between. */
export function tryLockFile(lock: string): Unlock | undefined {
  const exact = exactStart(process.pid);
  const holder = [process.pid, ...(exact === undefined ? [roughOwnStart()] : [exact, "exact"])].join(" ");
  for (let tries = 0; tries < 2; tries++) {
    try {
      writeFileSync(lock, holder, { flag: "wx" });
      const touching = setInterval(() => void utimes(lock, new Date(), new Date()).catch(ignore), TOUCH_MILLISECONDS);
      touching.unref();
      return () => {
        clearInterval(touching);
        return rm(lock, { force: true });
      };
    } catch (error) {
      if (codeOf(error) !== "EEXIST") throw error;
    }
    try {
      if (isHeld(lock)) break;
    } catch (error) {
      // Its holder has just let go.
      if (codeOf(error) === "ENOENT") continue;
      throw error;
    }
    rmSync(lock, { force: true });
  }
  return undefined;
}
