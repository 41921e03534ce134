// The part that all training demos share: buttons, progress, curves, checkpoints and downloads.
import { CheckpointState, type FitOptions, type LoadProgress } from "ontrain";
import { Curve } from "./curve.js";
import { element, find } from "./dom.js";
import { byteSize, percent, timeLeft } from "./format.js";
import { attempt, onAction } from "./page.js";

type Points = [step: number, value: number][];

export interface PanelOptions {
  /** Begins the names of the demo's checkpoints. */
  name: string;
  train: (signal: AbortSignal) => Promise<void>;
  /** Takes away what the last run showed. */
  clear: () => unknown;
  /** What must not change during a run. */
  inputs?: HTMLElement;
  accuracy?: boolean;
}

export class TrainingPanel {
  readonly #options: PanelOptions;
  readonly #toggle = element("button", { id: "train", className: "primary" }, "Train");
  readonly #restart = element("button", { disabled: true }, "Start over");
  readonly #bar = element("progress", { value: 0, ariaLabel: "Progress" });
  readonly #progress = element("p", { id: "progress", className: "note" });
  readonly #status = element("p", { id: "status", role: "status" }, "Ready.");
  readonly #downloads = element("div", { className: "row" });
  readonly #loss = new Curve("Training loss", "--accent", (loss) => loss.toFixed(3));
  readonly #accuracy = new Curve("Held-out accuracy", "--good", percent, 1);
  #running: AbortController | undefined;

  constructor(options: PanelOptions) {
    this.#options = options;
    const curves = options.accuracy === false ? [this.#loss] : [this.#loss, this.#accuracy];
    find("section", "training").append(
      element("h2", {}, "Training"),
      element("div", { className: "row" }, this.#toggle, this.#restart),
      element("div", {}, this.#status, this.#bar, this.#progress),
      element("div", { className: "charts" }, ...curves.map((curve) => curve.figure)),
      this.#downloads,
    );
    this.#toggle.addEventListener("click", () => (this.#running ? this.#running.abort() : attempt(() => this.#run())));
    onAction(this.#restart, () => this.startOver());
    attempt(async () => {
      if (await this.#showButtons()) this.say("A saved run is waiting.");
    });
  }

  say(status: string): void {
    this.#status.textContent = status;
    this.#progress.textContent = "";
  }

  /** An `onProgress` for `TrainingSession.create`. */
  loading(what: string): (progress: LoadProgress) => void {
    this.say(`Loading ${what}…`);
    this.#bar.removeAttribute("value");
    const start = performance.now();
    return ({ loadedBytes, totalBytes }) => {
      this.#progress.textContent = byteSize(loadedBytes);
      if (!totalBytes || loadedBytes === 0) return;
      const seconds = ((performance.now() - start) / 1000) * (totalBytes / loadedBytes - 1);
      this.#progress.append(` of ${byteSize(totalBytes)} · ${timeLeft(seconds)}`);
      this.#bar.value = loadedBytes / totalBytes;
    };
  }

  /** Options for `fit` that save and resume one stage of the demo, and show how it goes. */
  tracking(stage: string): FitOptions {
    const location = `${this.#prefix}${stage}`;
    let curves: { loss: Points; accuracy: Points } = { loss: [], accuracy: [] };
    let step = 0;
    const draw = (): void => {
      this.#loss.show(curves.loss);
      this.#accuracy.show(curves.accuracy);
      localStorage.setItem(location, JSON.stringify(curves));
    };
    this.say(`Training ${stage}…`);
    return {
      checkpoint: { location, everySeconds: 5 },
      signal: this.#running?.signal,
      onResume: (resumed) => {
        const saved = { ...curves, ...(JSON.parse(localStorage.getItem(location) ?? "{}") as object) };
        const upToNow = (points: Points): Points => points.filter(([at]) => at <= resumed.step);
        [step, curves] = [resumed.step, { loss: upToNow(saved.loss), accuracy: upToNow(saved.accuracy) }];
        this.say(`Training ${stage}, resumed at step ${step}…`);
        draw();
      },
      onStep: (event) => {
        step = event.step;
        curves.loss.push([step, event.loss]);
        this.#bar.value = step / (event.totalSteps ?? Infinity);
        const left = event.secondsLeft === undefined ? "" : ` · ${timeLeft(event.secondsLeft)}`;
        this.#progress.textContent = `Step ${step} of ${event.totalSteps} · ${event.samplesPerSecond.toFixed(0)} examples/s${left}`;
        draw();
      },
      onEpoch: ({ validation }) => {
        if (validation?.accuracy !== undefined) curves.accuracy.push([step, validation.accuracy]);
        draw();
      },
    };
  }

  /** Adds a button that saves a result as a file. */
  offer(fileName: string, contents: () => BlobPart | Promise<BlobPart>): void {
    const button = element("button", {}, `Download ${fileName}`);
    onAction(button, async () => {
      const href = URL.createObjectURL(new Blob([await contents()]));
      element("a", { href, download: fileName }).click();
      setTimeout(() => URL.revokeObjectURL(href), 60_000);
    });
    this.#downloads.append(button);
  }

  /** Forgets the saved run, as is needed when its data or model changes. */
  async startOver(): Promise<void> {
    for (const location of await this.#savedLocations()) {
      await CheckpointState.remove(location);
      localStorage.removeItem(location);
    }
    await this.#clear();
    this.#loss.show([]);
    this.#accuracy.show([]);
    await this.#showButtons();
    this.say("Ready.");
  }

  get #prefix(): string {
    return `indexeddb://demo/${this.#options.name}/`;
  }

  async #savedLocations(): Promise<string[]> {
    return (await CheckpointState.list()).map(({ location }) => location).filter((at) => at.startsWith(this.#prefix));
  }

  async #clear(): Promise<void> {
    this.#downloads.replaceChildren();
    this.#bar.value = 0;
    this.#toggle.disabled = false;
    await this.#options.clear();
  }

  /** Gives whether a run is saved. */
  async #showButtons(): Promise<boolean> {
    const saved = !this.#running && (await this.#savedLocations()).length > 0;
    this.#toggle.textContent = this.#running ? "Stop" : saved ? "Resume" : "Train";
    this.#restart.disabled = !saved || this.#running !== undefined;
    if (this.#options.inputs) this.#options.inputs.inert = this.#running !== undefined;
    return saved;
  }

  async #run(): Promise<void> {
    const { signal } = (this.#running = new AbortController());
    let done = false;
    try {
      await this.#showButtons();
      await this.#clear();
      await this.#options.train(signal);
      done = true;
    } catch (error) {
      if (error !== signal.reason) throw error;
    } finally {
      this.#running = undefined;
      const saved = await this.#showButtons();
      if (done) {
        this.#bar.value = 1;
        Object.assign(this.#toggle, { disabled: true, textContent: "Trained" });
      }
      this.say(
        done ? "Done." : `Stopped.${saved ? " The run is saved on this device, and resumes after a reload." : ""}`,
      );
    }
  }
}
