// SmolLM2's chat format, as tokens.
import type { Tokenizer } from "@huggingface/tokenizers";
import type { Feeds } from "ontrain";
import { bestClasses } from "../shared/classes.js";
import type { ExportedModel } from "../shared/ort.js";
import { padded, tokenFeeds } from "../shared/tokens.js";
import type { Pair } from "./pairs.js";

const END = "<|im_end|>";
const IGNORED = -100;
const MAX_PAIR_TOKENS = 256;
export const MAX_ANSWER_TOKENS = 48;

export class Chat {
  readonly #tokenizer: Tokenizer;
  readonly stopTokens: number[];

  constructor(tokenizer: Tokenizer) {
    this.#tokenizer = tokenizer;
    this.stopTokens = this.#encode(END);
  }

  prompt(question: string): number[] {
    return this.#encode(`<|im_start|>user\n${question}${END}\n<|im_start|>assistant\n`);
  }

  decode(tokens: readonly number[]): string {
    return tokens.length > 0 ? this.#tokenizer.decode([...tokens], { skip_special_tokens: true }) : "";
  }

  /** Only the answers count towards the loss. */
  trainingData(pairs: readonly Pair[]): Feeds {
    const rows = pairs.map(({ question, answer }) => {
      const [prompt, reply] = [this.prompt(question), this.#encode(answer + END)];
      if (prompt.length + reply.length > MAX_PAIR_TOKENS) {
        throw new Error(
          `“${question.slice(0, 40)}” and its answer are longer than ${MAX_PAIR_TOKENS} tokens. Shorten them.`,
        );
      }
      return { tokens: [...prompt, ...reply], labels: [...prompt.map(() => IGNORED), ...reply] };
    });
    return {
      ...tokenFeeds(rows.map(({ tokens }) => tokens)),
      labels: padded(
        rows.map(({ labels }) => labels),
        IGNORED,
      ),
    };
  }

  /** Greedy decoding in onnxruntime-web, in the simplest way: without a cache. Yields the answer so far. */
  async *askExported(model: ExportedModel, question: string): AsyncGenerator<string> {
    const answer: number[] = [];
    while (answer.length < MAX_ANSWER_TOKENS) {
      const tokens = [...this.prompt(question), ...answer];
      const logits = await model.run({ ...tokenFeeds([tokens]), position_ids: padded([[...tokens.keys()]]) });
      const next = bestClasses(logits).at(-1);
      if (next === undefined || this.stopTokens.includes(next)) return;
      answer.push(next);
      yield this.decode(answer);
    }
  }

  #encode(text: string): number[] {
    return this.#tokenizer.encode(text, { add_special_tokens: false }).ids;
  }
}
