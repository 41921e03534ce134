// MiniLM with a LoRA adapter that every click trains a little further.
import type { Tokenizer } from "@huggingface/tokenizers";
import { CheckpointState, type SessionOptions, TrainingSession } from "ontrain";
import { type PairRecord, pairs, texts } from "ontrain/data";
import { chosenBackend, placeOf } from "../shared/backend.js";
import { type Loading, loadModel, loadTokenizer } from "../shared/hub.js";
import { MAX_TOKENS, MINILM } from "../shared/minilm.js";

/** The visitor chose `note`, and not its `rivals`, which the search had ranked highest. */
export interface Click {
  query: string;
  note: string;
  rivals: string[];
}

export const LOCATION = "indexeddb://demo/search/adapter";
/** Rehearsed with each new click, so that it does not undo them. */
const EARLIER_CLICKS = 12;

const OPTIONS = {
  embedding: {},
  lora: { rank: 8, alpha: 16 },
  loss: { type: "triplet", margin: 0.1 },
  optimizer: { type: "adamw", learningRate: 0.0005 },
} satisfies Partial<SessionOptions>;

export class Engine {
  readonly session: TrainingSession;
  readonly tokenizer: Tokenizer;
  readonly #vectors = new Map<string, Float32Array>();

  private constructor(session: TrainingSession, tokenizer: Tokenizer) {
    [this.session, this.tokenizer] = [session, tokenizer];
  }

  /** With all that earlier visits have learned. */
  static async open(loading: Loading): Promise<Engine> {
    const base = await loadModel(MINILM, loading);
    const [tokenizer] = await loadTokenizer(base, loading);
    const checkpointState = (await CheckpointState.list()).find(({ location }) => location === LOCATION)?.location;
    const options = {
      ...OPTIONS,
      model: base.model,
      checkpointState,
      backend: chosenBackend(),
      signal: loading.signal,
    };
    return new Engine(await TrainingSession.create(options), tokenizer);
  }

  /** The notes, best first. */
  async rank(query: string, notes: readonly string[], signal: AbortSignal): Promise<string[]> {
    const unknown = [query, ...notes].filter((text) => !this.#vectors.has(text));
    if (unknown.length > 0) {
      const data = texts(
        unknown.map((text) => ({ text })),
        { tokenizer: this.tokenizer, maxLength: MAX_TOKENS },
      );
      const { embedding } = await this.session.predict(data, { outputs: ["embedding"], signal });
      const [vectors, width] = [embedding!.data as Float32Array, embedding!.dims[1]!];
      unknown.forEach((text, row) => this.#vectors.set(text, vectors.subarray(row * width, (row + 1) * width)));
    }
    const wanted = this.#vectors.get(query)!;
    const likeness = (note: string): number =>
      this.#vectors.get(note)!.reduce((sum, x, at) => sum + x * wanted[at]!, 0);
    return notes
      .map((note) => [note, likeness(note)] as const)
      .sort(([, a], [, b]) => b - a)
      .map(([note]) => note);
  }

  /** Trains on the last of the clicks, until its note leads its rivals or a few steps are spent. */
  async learn(clicks: readonly Click[], { progress, signal }: Loading): Promise<void> {
    const tripletsOf = ({ query, note, rivals }: Click): PairRecord[] =>
      rivals.map((negative) => ({ anchor: query, positive: note, negative }));
    const earlier = clicks.slice(-1 - EARLIER_CLICKS, -1).flatMap((click) => tripletsOf(click).slice(0, 1));
    const data = pairs([...tripletsOf(clicks.at(-1)!), ...earlier], {
      tokenizer: this.tokenizer,
      maxLength: MAX_TOKENS,
    });
    this.#vectors.clear();
    progress.say(`Learning from your click, ${placeOf(this.session)}…`);
    await this.session.fit(data, {
      epochs: 10,
      checkpoint: { location: LOCATION, resume: "continue" },
      onStep: (event) => (event.loss === 0 ? event.stop() : progress.showStep(event)),
      signal,
    });
  }
}
