// Writes a conversation as text, and finds the answers in it.
import { messageOf, OntrainError } from "../errors.js";
import { invalid, mismatch, text } from "../util/check.js";
import type { Tokenizer } from "./tokenizer.js";

/** One turn of a conversation. Other fields reach the template as they are. */
export interface ChatMessage {
  /** Usually `"system"`, `"user"` or `"assistant"`. The model learns the last. */
  role: string;
  /** What is said. */
  content: string;
}

/** Writes messages in a model's format. */
export type ChatTemplate = (
  messages: ChatMessage[],
  options: {
    /** Whether the text is to end with what begins an answer. */
    addGenerationPrompt: boolean;
  },
) => string;

interface WithTemplates {
  apply_chat_template?(messages: ChatMessage[], options: object): string;
}

export function templateOf(tokenizer: Tokenizer & WithTemplates, given: unknown): ChatTemplate {
  if (typeof given === "function") return given as ChatTemplate;
  if (given !== undefined && typeof given !== "string")
    throw mismatch("options.template", "a function or a string", given);
  const apply = tokenizer.apply_chat_template?.bind(tokenizer);
  if (!apply) {
    throw invalid(
      "This tokenizer cannot apply a Jinja chat template. Use one of transformers.js, or give template as a function: " +
        "(messages, { addGenerationPrompt }) => text.",
    );
  }
  return (messages, { addGenerationPrompt }) =>
    apply(messages, { tokenize: false, add_generation_prompt: addGenerationPrompt, chat_template: given });
}

export function commonLength(a: ArrayLike<unknown>, b: ArrayLike<unknown>): number {
  let length = 0;
  while (length < a.length && a[length] === b[length]) length++;
  return length;
}

/**
 * The text of a conversation, and the spans of the answers from message `first` on. An answer reaches from the end of
 * its generation prompt to the end of its turn. `name` is the record's.
 */
export function render(template: ChatTemplate, messages: ChatMessage[], first: number, name: string) {
  const upTo = (count: number, addGenerationPrompt = false): string => {
    try {
      return text(template(messages.slice(0, count), { addGenerationPrompt }), "Its result");
    } catch (cause) {
      throw new OntrainError("INVALID_ARGUMENT", `The chat template failed on ${name}: ${messageOf(cause)}`, { cause });
    }
  };
  const whole = upTo(messages.length);
  const answers = messages.flatMap(({ role, content }, index) => {
    if (role !== "assistant" || index < first) return [];
    const [start, through] = [commonLength(upTo(index, true), whole), upTo(index + 1)];
    if (whole.startsWith(through)) return [{ start, end: through.length }];
    // Some templates write the last turn otherwise than earlier ones, as with a block of reasoning or an end token.
    const answer = content.trim();
    const [here = -1, there = -1] = [whole, through].map((each) => each.indexOf(answer, start));
    if (here >= 0 && there >= 0) return [{ start, end: here + commonLength(whole.slice(here), through.slice(there)) }];
    throw invalid(
      `The chat template rewrites message ${String(index)} of ${name} once others follow, so that answer cannot be ` +
        "found. Write it as the template does, or end the record there.",
    );
  });
  return { whole, answers };
}
