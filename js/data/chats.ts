import type { Dataset } from "../fit/types.js";
import { arrayOf, fields, invalid, mismatch, nonEmpty } from "../util/check.js";
import { type ChatMessage, type ChatTemplate, commonLength, render, templateOf } from "./chat-template.js";
import { datasetOfParts } from "./parts.js";
import { anyObject, checkRecords, type Fields, fingerprintOf, pick, recordName } from "./records.js";
import { Encoder, IGNORED, type Sequence, TEXT_OPTIONS, type TextOptions } from "./tokenizer.js";

/** An example for {@link chats}: a conversation to imitate, or a better and a worse answer to one prompt. */
export type ChatRecord =
  | {
      /** The whole conversation. */
      messages: readonly ChatMessage[];
    }
  | {
      /** What the user says, or the conversation so far. */
      prompt: string | readonly ChatMessage[];
      /** The better answer. */
      chosen: string | readonly ChatMessage[];
      /** The worse answer. */
      rejected: string | readonly ChatMessage[];
    };

/** What {@link chats} takes. */
export interface ChatOptions extends TextOptions {
  /**
   * By default the tokenizer's own. That, and a string of Jinja, need a tokenizer of transformers.js:
   * `@huggingface/tokenizers` has no templates.
   */
  template?: ChatTemplate | string;
}

const checkOptions = fields({ ...TEXT_OPTIONS, template: (value) => value });

/** Another spelling of "assistant" would be a turn that is not learned. */
function checkRole(value: unknown, name: string): string {
  const role = nonEmpty(value, name);
  if (role !== "assistant" && role.trim().toLowerCase() === "assistant") throw mismatch(name, '"assistant"', role);
  return role;
}

/** From a record's fields to its sequences. */
class ChatReader {
  readonly #encoder: Encoder;
  readonly #template: ChatTemplate;

  constructor(encoder: Encoder, template: ChatTemplate) {
    this.#encoder = encoder;
    this.#template = template;
  }

  conversation(record: Fields, index: number): Sequence[] {
    // An answer needs something before it.
    return [this.#sequence(this.#messages(record, index, "messages"), 1, index)];
  }

  preference(record: Fields, index: number): Sequence[] {
    const prompt = this.#messages(record, index, "prompt", "user");
    if (prompt.length === 0) throw invalid(`${recordName(index, "prompt")} has no messages.`);
    return ["chosen", "rejected"].map((field) =>
      this.#sequence([...prompt, ...this.#messages(record, index, field, "assistant")], prompt.length, index),
    );
  }

  /** With a `role`, a string stands for one message of that role. */
  #messages(record: Fields, index: number, field: string, role?: string): ChatMessage[] {
    const value = record[field];
    if (role && !Array.isArray(value)) return [{ role, content: this.#encoder.read(value, index, field) }];
    return arrayOf(anyObject)(value, recordName(index, field)).map((message, at) => ({
      ...message,
      role: checkRole(message.role, recordName(index, `${field}[${String(at)}].role`)),
      content: this.#encoder.read(message.content, index, `${field}[${String(at)}].content`),
    }));
  }

  #sequence(messages: ChatMessage[], first: number, index: number): Sequence {
    if (messages.length === 0) throw invalid(`${recordName(index, "messages")} is empty.`);
    const { whole, answers } = render(this.#template, messages, first, recordName(index));
    // The template has written the special tokens.
    const all = this.#encoder.encode(whole);
    const ids = Int32Array.from(this.#encoder.cut(all, index));
    const tokenAt = (offset: number): number => commonLength(this.#encoder.encode(whole.slice(0, offset)), ids);
    const labels = ids.map(() => IGNORED);
    for (const { start, end } of answers) {
      const from = tokenAt(start);
      labels.set(ids.subarray(from, tokenAt(end)), from);
    }
    return { ids, labels };
  }
}

/**
 * A dataset of conversations, for the loss `causalLm`, or of preferences, for `dpo`. The loss counts only the
 * assistant's turns, each with the tokens that end it. A record without any such token is skipped, with a warning.
 *
 * @example
 * const data = chats([{ messages: [{ role: "user", content: "Hi" }, { role: "assistant", content: "Ahoy!" }] }], { tokenizer });
 */
export function chats(records: readonly ChatRecord[], options: ChatOptions): Dataset {
  const checked = checkRecords(records);
  const { template, ...settings } = checkOptions(options, "options");
  const encoder = new Encoder(settings, checked.length);
  const reader = new ChatReader(encoder, templateOf(settings.tokenizer, template));
  const arePreferences = checked[0]?.chosen !== undefined;
  const examples = checked.flatMap((record, index) => {
    const sequences = arePreferences ? reader.preference(record, index) : reader.conversation(record, index);
    if (sequences.every(({ labels }) => labels?.some((label) => label !== IGNORED))) return [sequences];
    encoder.warnings.add(index, 'had to be skipped, for lack of an answer by the role "assistant" within maxLength.');
    return [];
  });
  if (examples.length === 0) {
    throw invalid('No record has an answer by the role "assistant" within maxLength, so there is nothing to learn.');
  }
  const part = (at: number): Sequence[] => examples.flatMap((sequences) => pick(sequences, [at]));
  if (arePreferences) return datasetOfParts(encoder, { chosen: part(0), rejected: part(1) });
  const sequences = part(0);
  return {
    length: sequences.length,
    sizes: sequences.map(({ ids }) => ids.length),
    warnings: encoder.warnings.list(),
    fingerprint: fingerprintOf(encoder.content(sequences)),
    batch: (indices, { model }) => encoder.feeds(model, pick(sequences, indices)),
  };
}
