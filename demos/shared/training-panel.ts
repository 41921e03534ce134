// What the training demos share: one run, which is kept until the visitor trains on other data or discards it.
import { CheckpointState, type FitOptions, type SessionOptions, type TrainingSession } from "ontrain";
import { backendField, chosenBackend, placeOf } from "./backend.js";
import { Curve, type Points } from "./curve.js";
import { element, find } from "./dom.js";
import { type Download, showDownloads } from "./downloads.js";
import { filesReceived } from "./files.js";
import { percent } from "./format.js";
import type { Loading } from "./hub.js";
import { Kept } from "./kept.js";
import { onAction } from "./page.js";
import { Problem } from "./problem.js";
import { Progress } from "./progress.js";

export interface Run extends Loading {
  backend: SessionOptions["backend"];
  /** Options for `fit` that save and resume one stage of the run, and show how it goes. */
  tracking: (stage: string, session: TrainingSession) => FitOptions;
}

export interface Demo<Input, Result> {
  /** Begins the names of all that the demo keeps. */
  name: string;
  /** What a run would learn from now, as JSON and ArrayBuffers. Throws a `Problem` if that is not enough. */
  input: () => Input | Promise<Input>;
  /** Its result is kept, so it must be plain data. */
  train: (input: Input, run: Run) => Promise<Result>;
  /** Shows a result, or takes the last one away. */
  show: (result: Result | undefined) => Download[] | Promise<Download[]>;
  hasAccuracy?: boolean;
}

interface SavedRun {
  /** Of the input. */
  fingerprint: string;
  curves: Record<string, { loss: Points; accuracy: Points }>;
  isDone: boolean;
}

async function fingerprintOf(input: unknown): Promise<string> {
  const buffers: ArrayBuffer[] = [];
  const json = JSON.stringify(input, (_, value: unknown) =>
    value instanceof ArrayBuffer ? buffers.push(value) : value,
  );
  const digest = await crypto.subtle.digest("SHA-256", await new Blob([json, ...buffers]).arrayBuffer());
  return new BigUint64Array(digest)[0]!.toString(36);
}

export class TrainingPanel<Input, Result> {
  readonly #demo: Demo<Input, Result>;
  readonly #run: Kept<SavedRun>;
  readonly #result: Kept<Result>;
  readonly #train = element("button", { id: "train", className: "primary" }, "Train");
  readonly #discard = element("button", { disabled: true }, "Discard");
  readonly #progress = new Progress();
  readonly #loss = new Curve("Training loss", "--accent", (loss) => loss.toFixed(3));
  readonly #accuracy = new Curve("Held-out accuracy", "--good", percent, 1);
  /** Of the input as it is now, if it can be trained on. */
  #fingerprint: Promise<string | undefined> = Promise.resolve(undefined);
  #isRunning = false;

  constructor(demo: Demo<Input, Result>) {
    this.#demo = demo;
    [this.#run, this.#result] = [new Kept(`${demo.name}/run`), new Kept(`${demo.name}/result`)];
    const curves = demo.hasAccuracy === false ? [this.#loss] : [this.#loss, this.#accuracy];
    find("section", "training").append(
      element("h2", {}, "Training"),
      element("div", { className: "row" }, this.#train, this.#progress.stopButton, this.#discard, backendField),
      this.#progress.view,
      element("div", { className: "charts" }, ...curves.map((curve) => curve.figure)),
    );
    onAction(this.#train, () => this.#start());
    onAction(this.#discard, () => confirm("Discard this run, and all that it has learned?") && this.#forget());
    // The demo's module has yet to finish.
    queueMicrotask(() => {
      void this.inputChanged();
      this.#run.watch((run) => this.#showRun(run));
      this.#result.watch(async (result) => showDownloads(await demo.show(result)));
    });
  }

  async inputChanged(): Promise<void> {
    this.#fingerprint = Promise.resolve()
      .then(this.#demo.input)
      .then(fingerprintOf, () => undefined);
    await this.#showRun(await this.#run.get());
  }

  async #showRun(run: SavedRun | undefined): Promise<void> {
    const { loss = [], accuracy = [] } = Object.values(run?.curves ?? {}).at(-1) ?? {};
    this.#loss.show(loss);
    this.#accuracy.show(accuracy);
    const isCurrent = run?.fingerprint === (await this.#fingerprint);
    const isElsewhere = (await navigator.locks.query()).held?.some(({ name }) => name === this.#prefix);
    if (this.#isRunning) return;
    let [action, status] = ["Train", "Ready."];
    if (run && !isCurrent) [action, status] = ["Train anew", "The examples have changed. Training replaces this run."];
    else if (run?.isDone) [action, status] = ["Trained", "Done. The result is kept on this device."];
    else if (run) [action, status] = ["Resume", "The run is saved on this device, and can be resumed."];
    if (isElsewhere && run) status = "It is training in another tab.";
    Object.assign(this.#train, { textContent: action, disabled: action === "Trained" });
    this.#discard.disabled = !run;
    this.#progress.say(status);
  }

  async #start(): Promise<void> {
    this.#isRunning = this.#train.disabled = this.#discard.disabled = true;
    try {
      await this.#alone(() => this.#progress.run((signal) => this.#learn(signal)));
    } finally {
      this.#isRunning = false;
      // Other tabs look again, and find the lock free.
      await this.#run.update((run) => run);
      await this.inputChanged();
    }
  }

  async #learn(signal: AbortSignal): Promise<void> {
    this.#progress.say("Reading the examples…");
    await Promise.race([filesReceived(), new Promise((resolve) => signal.addEventListener("abort", resolve))]);
    signal.throwIfAborted();
    const input = await this.#demo.input();
    const [fingerprint, saved] = [await fingerprintOf(input), await this.#run.get()];
    const run = saved?.fingerprint === fingerprint ? saved : { fingerprint, curves: {}, isDone: false };
    let isSaved = run === saved;
    if (saved && !isSaved && !confirm("Replace the saved run with one on these examples?")) return;
    // The last run makes way only once this one has taken a step, so a failed download or a bad model costs nothing.
    const save = async (): Promise<void> => {
      await this.#run.set(run);
      if (!isSaved) await Promise.all([this.#result.set(undefined), this.#removeCheckpoints(fingerprint)]);
      isSaved = true;
    };
    const tracking = (stage: string, session: TrainingSession): FitOptions => ({
      ...this.#drawing(run, stage, `Training ${stage} ${placeOf(session)}`, save),
      checkpoint: { location: `${this.#prefix}${fingerprint}/${stage}`, everySeconds: 5 },
      signal,
    });
    const result = await this.#demo.train(input, {
      signal,
      progress: this.#progress,
      backend: chosenBackend(),
      tracking,
    });
    await this.#result.set(result);
    await this.#run.set({ ...run, isDone: true });
    await this.#removeCheckpoints();
  }

  #drawing(run: SavedRun, stage: string, title: string, save: () => Promise<void>): FitOptions {
    const curves = (run.curves[stage] ??= { loss: [], accuracy: [] });
    // After a closed tab, the curves may be further on than the checkpoint.
    const upTo = (step: number, points: Points): Points => points.filter(([at]) => at <= step);
    this.#progress.say(`${title}…`);
    return {
      onResume: ({ step }) => this.#progress.say(`${title}, resumed at step ${step}…`),
      onStep: (event) => {
        curves.loss = [...upTo(event.step - 1, curves.loss), [event.step, event.loss]];
        curves.accuracy = upTo(event.step - 1, curves.accuracy);
        this.#progress.showStep(event);
        return save();
      },
      onEpoch: ({ validation }) => {
        const [step = 0] = curves.loss.at(-1) ?? [];
        if (validation?.accuracy !== undefined) curves.accuracy.push([step, validation.accuracy]);
      },
    };
  }

  #forget(): Promise<void> {
    return this.#alone(async () => {
      await this.#removeCheckpoints();
      await Promise.all([this.#result.set(undefined), this.#run.set(undefined)]);
    });
  }

  async #alone(task: () => Promise<unknown>): Promise<void> {
    await navigator.locks.request(this.#prefix, { ifAvailable: true }, (lock) => {
      if (!lock) throw new Problem("This demo is training in another tab. Stop it there first.");
      return task();
    });
  }

  get #prefix(): string {
    return `indexeddb://demo/${this.#demo.name}/`;
  }

  async #removeCheckpoints(exceptOf?: string): Promise<void> {
    for (const { location } of await CheckpointState.list()) {
      const isSpared = location.startsWith(`${this.#prefix}${exceptOf}/`);
      if (location.startsWith(this.#prefix) && !isSpared) await CheckpointState.remove(location);
    }
  }
}
