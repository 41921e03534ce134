// The fits of this thread. One that has been stopped still needs a moment to save and unlock, and whoever comes next,
// such as a component that mounts again, waits for that.
import { nameOf, type StoragePlace } from "../storage/place.js";
import { ignore, unlessAborted } from "../util/tasks.js";
import type { Provenance } from "./provenance.js";

/** What a fit needs to itself. */
interface Claim {
  provenance?: Provenance;
  place: StoragePlace | undefined;
}

const running = new Set<Claim & { stopped: AbortSignal; ended: Promise<void> }>();

function overlap(a: Claim, b: Claim): boolean {
  return a.provenance === b.provenance || (!!a.place && !!b.place && nameOf(a.place) === nameOf(b.place));
}

/** The ends of the stopped fits that still hold part of `claim`. */
export function stoppingFits(claim: Claim): Promise<void>[] {
  return [...running].filter((fit) => fit.stopped.aborted && overlap(fit, claim)).map(({ ended }) => ended);
}

/** For whoever reads a checkpoint: resolves once every fit that has been stopped has saved. */
export function lastSaves(): Promise<unknown> {
  return Promise.all([...running].filter(({ stopped, place }) => stopped.aborted && place).map(({ ended }) => ended));
}

/** Runs a fit after those of `stoppingFits`. If there are none it starts at once, so that it keeps its place among the session's calls. */
export function afterStoppingFits<T>(claim: Claim, stopped: AbortSignal, fit: () => Promise<T>): Promise<T> {
  const earlier = stoppingFits(claim);
  const result = earlier.length > 0 ? unlessAborted(Promise.all(earlier), stopped).then(fit) : fit();
  const entry = { ...claim, stopped, ended: result.then(ignore, ignore) };
  running.add(entry);
  return result.finally(() => running.delete(entry));
}
