// The two kinds of tokenizer behind one class, with the cutting and padding that every text dataset needs.
import type { ModelDescription } from "../messages.js";
import type { Feeds, Tensor } from "../tensor.js";
import { integerFrom, invalid, mismatch, oneOf, optional, text as checkText, withDefault } from "../util/check.js";
import { labelFeeds, padded, tokenFeeds } from "./feeds.js";
import { recordName, Warnings } from "./records.js";

/** A `Tokenizer` of `@huggingface/tokenizers`, or what `AutoTokenizer` of transformers.js gives. */
export interface Tokenizer {
  /** The tokens of a text. */
  encode(text: string, options: { add_special_tokens: boolean }): number[] | { ids: number[] };
  /** The text of some tokens. */
  decode(ids: number[]): string;
}

/** What the datasets of texts take. */
export interface TextOptions {
  /** The model's own. */
  tokenizer: Tokenizer;
  /** Longer texts lose their end. It counts special tokens too. By default, the tokenizer's `model_max_length`. */
  maxLength?: number;
  /** By default a batch is as long as its `"longest"` text. `"maxLength"` is for a model that takes one length only. */
  padding?: "longest" | "maxLength";
}

/** Both kinds have these too, though one keeps them out of its types. */
interface WholeTokenizer extends Tokenizer {
  all_special_ids?: number[];
  config?: { model_max_length?: number; pad_token?: string | { content: string } | null };
}

/** The label of a token that the loss ignores. */
export const IGNORED = -100;

export const TEXT_OPTIONS = {
  tokenizer(value: unknown, name: string): WholeTokenizer {
    const tokenizer = value as Partial<Tokenizer> | null | undefined;
    if (typeof tokenizer?.encode === "function" && typeof tokenizer.decode === "function") return value as Tokenizer;
    throw mismatch(name, "a tokenizer of @huggingface/tokenizers or transformers.js", value);
  },
  maxLength: optional(integerFrom(1)),
  padding: withDefault(oneOf("longest", "maxLength"), "longest"),
};

/** Tokens, perhaps each with a label. */
export interface Sequence {
  ids: Int32Array;
  labels?: Int32Array;
}

export class Encoder {
  readonly warnings: Warnings;
  readonly maxLength: number;
  /** The special tokens that the tokenizer puts before and after a text. */
  readonly frame: { before: number[]; after: number[] };
  readonly #tokenizer: WholeTokenizer;
  readonly #specials: string[];
  readonly #padId: number;
  readonly #leastLength: number;

  constructor({ tokenizer, maxLength, padding }: TextOptions & { tokenizer: WholeTokenizer }, records: number) {
    const { all_special_ids: specialIds = [], config } = tokenizer;
    this.#tokenizer = tokenizer;
    this.warnings = new Warnings(records);
    this.#specials = specialIds.map((id) => tokenizer.decode([id]).trim());
    const named = typeof config?.pad_token === "string" ? config.pad_token : config?.pad_token?.content;
    // Older configurations leave the pad token to their Python class.
    const isPad = (token: string): boolean => (named ? token === named : /^\W+pad\W+$/i.test(token));
    this.#padId = specialIds[this.#specials.findIndex(isPad)] ?? 0;

    const [bare, framed] = [this.encode("a"), this.encode("a", true)];
    const start = framed.indexOf(bare[0] ?? -1);
    this.frame = { before: framed.slice(0, start), after: framed.slice(start + bare.length) };
    this.maxLength = maxLength ?? config?.model_max_length ?? Infinity;
    if (this.maxLength <= framed.length - bare.length) {
      throw invalid(`options.maxLength, ${String(maxLength)}, leaves no room for text beside the special tokens.`);
    }
    if (padding === "maxLength" && !maxLength) throw invalid('padding: "maxLength" needs the option maxLength.');
    this.#leastLength = padding === "maxLength" ? this.maxLength : 0;
  }

  encode(text: string, framed = false): number[] {
    const encoded = this.#tokenizer.encode(text, { add_special_tokens: framed });
    return Array.isArray(encoded) ? encoded : encoded.ids;
  }

  /** Checks a text of the record at `index`. */
  read(value: unknown, index: number, field: string): string {
    const text = checkText(value, recordName(index, field));
    for (const token of this.#specials) {
      if (!token || !text.includes(token)) continue;
      this.warnings.add(
        index,
        `had ${JSON.stringify(token)} in the text, which the tokenizer reads as its special token and not as text. ` +
          "Remove it unless that is meant.",
      );
    }
    return text;
  }

  /** The start of a record's tokens, as far as it fits with `reserved` others. */
  cut(ids: number[], index: number, reserved = 0): number[] {
    if (ids.length + reserved <= this.maxLength) return ids;
    this.warnings.add(index, `had to be cut to maxLength, ${String(this.maxLength)} tokens.`);
    return ids.slice(0, this.maxLength - reserved);
  }

  /** A record's tokens as the model takes them: cut, and between the special tokens. */
  framed(ids: number[], index: number, field: string): Int32Array {
    const { before, after } = this.frame;
    const all = [...before, ...this.cut(ids, index, before.length + after.length), ...after];
    if (all.length === 0) throw invalid(`${recordName(index, field)} is empty, and gives no tokens. Leave it out.`);
    return Int32Array.from(all);
  }

  /** The whole way from a field of a record. */
  sequence(value: unknown, index: number, field: string): Sequence {
    return { ids: this.framed(this.encode(this.read(value, index, field)), index, field) };
  }

  inputs(model: ModelDescription | undefined, sequences: Sequence[]): Feeds {
    return tokenFeeds(
      model,
      sequences.map(({ ids }) => ids),
      this.#padId,
      this.#leastLength,
    );
  }

  labels(sequences: Sequence[]): Tensor | undefined {
    const rows = sequences.flatMap(({ labels }) => (labels ? [labels] : []));
    return rows.length > 0 ? padded(rows, IGNORED, this.#leastLength) : undefined;
  }

  feeds(model: ModelDescription | undefined, sequences: Sequence[]): Feeds {
    return { ...this.inputs(model, sequences), ...labelFeeds(model, this.labels(sequences)) };
  }

  /** For the fingerprint. */
  *content(sequences: Sequence[]): Iterable<unknown> {
    yield [this.#padId, this.#leastLength];
    for (const { ids, labels } of sequences) yield* [ids, labels];
  }
}
