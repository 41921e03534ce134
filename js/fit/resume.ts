// Decides whether a `fit` starts a run or takes one up. It never discards saved progress, or the caller's weights.
import { hasCode, OntrainError } from "../errors.js";
import { Handle, newContext } from "../handle.js";
import type { LoadedCheckpoint } from "../messages.js";
import type { Runtime } from "../runtime/index.js";
import { noPull } from "../source.js";
import { nameOf, type StoragePlace } from "../storage/place.js";
import { invalid } from "../util/check.js";
import { unlessAborted } from "../util/tasks.js";
import type { CheckpointSettings } from "./options.js";
import { differences, parseRun, type Run, type RunSettings, settingsToResume } from "./run.js";
import type { FitSession } from "./fit-session.js";

export interface Search {
  checkpoint: CheckpointSettings;
  /** The session's and the fit's, as they are at the call. */
  settings: () => Promise<RunSettings>;
  stopped: AbortSignal;
}

function waysOut(location: string): string {
  return (
    "To start a new run that replaces it, pass checkpoint: { location, resume: false }. To start one from its " +
    `weights, give a new session resume: "continue", or checkpointState: ${JSON.stringify(location)}. Or use another location.`
  );
}

/** Gives undefined if the location holds nothing. */
async function readLocation(reading: Promise<LoadedCheckpoint>): Promise<LoadedCheckpoint | undefined> {
  try {
    return await reading;
  } catch (error) {
    if (hasCode(error, "NOT_FOUND")) return undefined;
    if (!hasCode(error, "INVALID_CHECKPOINT")) throw error;
    const advice = "It was left as it is. To replace it, pass checkpoint: { location, resume: false }.";
    throw new OntrainError(error.code, `${error.message} ${advice}`);
  }
}

/**
 * Puts the session at the checkpoint with this digest, or else gives how the run there differs from the session.
 * Gives undefined if the location no longer holds that checkpoint. `isAlike` says that it is known not to differ.
 * Without a `run`, only the tensors have to fit.
 */
async function restore(
  { handle, provenance, described }: FitSession,
  runtime: Runtime,
  place: StoragePlace,
  { digest, run, settings, isAlike }: { digest: string; run?: Run; settings?: RunSettings; isAlike: boolean },
): Promise<string[] | undefined> {
  const saved = new Handle(newContext(runtime), "CheckpointState");
  const load = () => readLocation(saved.run((_, id) => runtime.call("loadState", id, place, noPull)));
  try {
    const loaded = await load().catch(async (error: unknown) => {
      if (!hasCode(error, "OUT_OF_MEMORY") || !isAlike) throw error;
      // The checkpoint has proved whole, and is further on than what this frees.
      await runtime.call("makeRoomToRestore", handle.id);
      return load();
    });
    if (loaded?.digest !== digest) return undefined;
    const result = await provenance.forFit(() => runtime.call("restore", handle.id, saved.id, settings));
    if (!run) provenance.load(loaded);
    else if (result.differences.length === 0) provenance.follow(run);
    described.update(result.info);
    return result.differences;
  } finally {
    await saved.release();
  }
}

/**
 * The run to take up, with the session put at its position, or undefined for a new one. The caller holds the session's
 * queue.
 */
export async function findRun(session: FitSession, runtime: Runtime, search: Search): Promise<Run | undefined> {
  const { provenance } = session;
  const place = search.checkpoint.location;
  const continues = search.checkpoint.resume === "continue";
  // This touches nothing of the session's, so an abort need not wait for storage that is slow or blocked.
  const found = await readLocation(unlessAborted(runtime.call("describeCheckpoint", place, noPull), search.stopped));
  if (!found) return undefined;
  const location = nameOf(place);
  const refuse = (problem: string): Error => invalid(`fit cannot resume ${location}: ${problem}. ${waysOut(location)}`);
  const weightsWereSet = (): Error =>
    refuse("this session's weights have been set or trained since it was created, and resuming would discard them");
  const saved = parseRun(found.run);
  if (continues && !provenance.covers(found, saved)) {
    if (provenance.origin === null) throw weightsWereSet();
    if (!provenance.startsLike(saved) && !(saved && provenance.leadsTo(saved))) {
      throw invalid(
        `fit cannot continue ${location}: what is saved there did not begin with this session's checkpointState, ` +
          "and taking it up would discard that. Leave checkpointState out, or use another location.",
      );
    }
    const restored = await restore(session, runtime, place, { digest: found.digest, isAlike: true });
    if (!restored) return findRun(session, runtime, search);
  }

  const settings = await search.settings();
  if (provenance.covers(found, saved)) {
    const { run, completed } = provenance;
    const interrupted = run !== undefined && run.id === saved?.id && (continues ? !run.finished : run.id !== completed);
    return interrupted && (await differences(runtime, settingsToResume(run, settings), settings)).length === 0
      ? run
      : undefined;
  }

  if (!saved) throw refuse("that checkpoint holds no run, since something other than fit saved it last");
  const wanted = settingsToResume(saved, settings);
  const changes = await differences(runtime, wanted, settings);
  const mismatch = (): Error => refuse(`the run saved there had ${changes.join(", and ")}`);
  // The run may only have been saved with other decisions about the model, which the core can take over.
  const { model, trainingGraph, trainable } = settings;
  const others = await differences(runtime, { ...saved.settings, model, trainingGraph, trainable }, settings);
  if (others.length > 0 || (changes.length > 0 && !provenance.leadsTo(saved))) throw mismatch();
  if (!provenance.leadsTo(saved)) throw weightsWereSet();
  const isAlike = changes.length === 0;
  const left = await restore(session, runtime, place, {
    digest: found.digest,
    run: saved,
    settings: wanted,
    isAlike,
  }).catch((error: unknown) => {
    // Its tensors do not fit this model.
    throw !isAlike && hasCode(error, "INVALID_CHECKPOINT") ? mismatch() : error;
  });
  if (!left) return findRun(session, runtime, search);
  if (left.length > 0) throw mismatch();
  return saved;
}
