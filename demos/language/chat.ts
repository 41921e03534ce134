// SmolLM2, with the tokenizer and the template that turn a chat into its tokens.
import { Template } from "@huggingface/jinja";
import type { Tokenizer } from "@huggingface/tokenizers";
import type { Dataset } from "ontrain";
import { type ChatMessage, chats, type ChatTemplate } from "ontrain/data";
import type { Pretrained } from "ontrain/hub";
import { quote } from "../shared/format.js";
import { type Loading, loadModel, loadTokenizer } from "../shared/hub.js";
import { Problem } from "../shared/problem.js";
import type { Pair } from "./pairs.js";

export const MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct";
/** Of a question with its answer. */
export const MAX_TOKENS = 512;

export class Chat {
  readonly #tokenizer: Tokenizer;
  readonly #template: ChatTemplate;
  readonly endToken: number;

  private constructor({ config }: Pretrained, tokenizer: Tokenizer, template: Template) {
    this.#tokenizer = tokenizer;
    this.#template = (messages, options) =>
      template.render({ messages, add_generation_prompt: options.addGenerationPrompt });
    this.endToken = config.eos_token_id as number;
  }

  static async load(loading: Loading): Promise<[Chat, Pretrained]> {
    const base = await loadModel(MODEL, loading, "q4");
    const [tokenizer, [, { chat_template: template = "" }]] = await loadTokenizer(base, loading);
    return [new Chat(base, tokenizer, new Template(template)), base];
  }

  dataset(pairs: readonly Pair[]): Dataset {
    const records = pairs.map(({ question, answer }) => {
      const messages = [
        { role: "user", content: question },
        { role: "assistant", content: answer },
      ];
      if (this.#encode(messages, false).length <= MAX_TOKENS) return { messages };
      throw new Problem(`${quote(question)} and its answer are too long. Keep them under about 350 words.`);
    });
    return chats(records, { tokenizer: this.#tokenizer, template: this.#template });
  }

  prompt(question: string): number[] {
    return this.#encode([{ role: "user", content: question }], true);
  }

  decode(tokens: readonly number[]): string {
    return this.#tokenizer.decode([...tokens], { skip_special_tokens: true });
  }

  #encode(messages: ChatMessage[], addGenerationPrompt: boolean): number[] {
    return this.#tokenizer.encode(this.#template(messages, { addGenerationPrompt }), { add_special_tokens: false }).ids;
  }
}
