import type { LoadedCheckpoint } from "../messages.js";
import { parseClasses, parseRun, progressOf, type Run } from "./run.js";

/**
 * Where the weights of a state came from. `fit` needs it to tell whether resuming would discard the caller's weights,
 * and whether saving would discard saved progress.
 */
export class Provenance {
  /** The run whose present position the weights are at. Saves store it with them. */
  run: Run | undefined;
  /** Whether a `fit` is running on the state. */
  fitting = false;
  /** The run of that `fit`, once it has one. */
  underWay: Run | undefined;
  /** The id of the last run that a `fit` on this state brought to its end. */
  completed: string | undefined;
  /** The `origin` that the state was created with. */
  start = "";
  /** As `Run.classes`, of the last run that changed the weights. */
  classes: string[] | undefined;
  /** How often the caller has set or trained weights. */
  edits = 0;
  /** "" for the model's own weights, the digest of a loaded checkpoint, or null for weights that the caller set. */
  #base: string | null = "";
  #loadedDigest: string | undefined;
  /** How far the weights have been through each run. */
  #reached = new Map<string, number>();
  /** The core's count of changes to the weights, as last seen. */
  #revision = 0;
  #changingForFit = false;

  constructor(loaded?: LoadedCheckpoint) {
    if (loaded) this.load(loaded);
    this.start = this.origin ?? "";
  }

  /** Notes that the weights are those of this checkpoint. */
  load(loaded: LoadedCheckpoint): void {
    this.#base = this.#loadedDigest = loaded.digest;
    this.classes = parseClasses(loaded.run);
    this.run = parseRun(loaded.run);
    if (this.run) this.follow(this.run);
  }

  /** For a copy of the state. While a `fit` runs, it is not known at which step the copy was taken. */
  copy(): Provenance {
    const copy = new Provenance();
    copy.#base = this.#base;
    copy.#loadedDigest = this.#loadedDigest;
    copy.#reached = new Map(this.#reached);
    copy.run = structuredClone(this.run);
    copy.start = this.start;
    copy.classes = this.classes;
    copy.completed = this.completed;
    if (this.fitting) copy.leaveRun();
    return copy;
  }

  /** For the property `ontrain.fit`: the run or, outside any, just the names of the classes. */
  get stored(): string {
    const { run, classes } = this;
    return run || classes ? JSON.stringify(run ?? { classes }) : "";
  }

  /** A name for the present weights that another page would also give them, or null if there is none. */
  get origin(): string | null {
    return this.run ? `${this.run.id}@${String(this.run.step)}` : this.#base;
  }

  /** Notes that the weights are at this run's position. */
  follow(run: Run): void {
    this.run = run;
    this.classes = run.classes;
    this.#reached.set(run.id, progressOf(run));
  }

  /** Notes that the weights changed outside any saved run. */
  leaveRun(): void {
    this.run = undefined;
    this.#base = null;
  }

  /** Notes that the weights are from earlier in this run than its checkpoint, which `fit` then has to load. */
  fallBehind(run: Run): void {
    this.run = this.#loadedDigest = undefined;
    this.#base = run.origin;
    this.#reached.delete(run.id);
  }

  /** Notes that the caller set or trained weights. */
  edit(): void {
    this.edits++;
    this.leaveRun();
  }

  /** Takes the revision that came with a reply. Any change but those of `forFit` is the caller's. */
  observe(revision: number): void {
    if (revision !== this.#revision && !this.#changingForFit) this.edit();
    this.#revision = revision;
  }

  /** Does work of `fit` that may change the weights. The caller holds the session's queue. */
  async forFit<T>(work: () => Promise<T>): Promise<T> {
    this.#changingForFit = true;
    try {
      return await work();
    } finally {
      this.#changingForFit = false;
    }
  }

  /** Whether the weights descend from this checkpoint, so that replacing it loses no progress. */
  covers({ digest }: LoadedCheckpoint, run: Run | undefined): boolean {
    return digest === this.#loadedDigest || (run !== undefined && (this.#reached.get(run.id) ?? -1) >= progressOf(run));
  }

  /** Whether the runs that led to `run`, one building on the other, began with the weights that this state began with. */
  startsLike(run: Run | undefined): boolean {
    return this.start === "" || this.start === run?.start;
  }

  /** Whether `run` descends from the weights, so that taking it up loses nothing of the caller's. */
  leadsTo(run: Run): boolean {
    const { origin } = this;
    return origin === "" || (origin !== null && origin === run.origin) || this.run?.id === run.id;
  }
}
