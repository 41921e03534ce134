// What the tests of `ontrain/data` share with those on whole vocabularies and photos, in tests/models.
import { readFileSync } from "node:fs";
import { Tokenizer } from "@huggingface/tokenizers";
import type { Dataset, Feeds, Tensor } from "ontrain";
import type * as data from "ontrain/data";
import { fixturePath, loadFixture } from "../support/index.js";

export interface TokenInfo {
  config: { chat_template?: string };
  texts: string[];
  words: data.WordRecord[];
  conversations: data.ChatMessage[][];
  maxLength: number;
}

export interface PixelInfo {
  files: string[];
  options: Record<string, data.ImageOptions>;
}

export function tokenFixture(name: string) {
  const fixture = loadFixture<TokenInfo>(name);
  const file = JSON.parse(readFileSync(fixturePath(`${name}.tokenizer`), "utf8")) as object;
  return { ...fixture, file, tokenizer: new Tokenizer(file, fixture.info.config) };
}

/** SmolLM2's template. */
export const chatMl: data.ChatTemplate = (messages, { addGenerationPrompt }) => {
  const system = { role: "system", content: "You are a helpful AI assistant named SmolLM, trained by Hugging Face" };
  const turns = messages[0]?.role === "system" ? messages : [system, ...messages];
  const text = turns.map(({ role, content }) => `<|im_start|>${role}\n${content}<|im_end|>\n`).join("");
  return addGenerationPrompt ? `${text}<|im_start|>assistant\n` : text;
};

/** The datasets that a fixture has a group for. It uses nothing from outside, so a page can run it too. */
export function tokenDatasets(
  { texts, words, chats }: typeof data,
  info: TokenInfo,
  { tokenizer, template }: data.ChatOptions,
): Record<string, Dataset> {
  const records = info.texts.map((text) => ({ text }));
  const conversations = info.conversations.map((messages) => ({ messages }));
  return {
    texts: texts(records, { tokenizer }),
    cutTexts: texts(records, { tokenizer, maxLength: info.maxLength }),
    words: words(info.words, { tokenizer }),
    cutWords: words(info.words, { tokenizer, maxLength: info.maxLength / 2 }),
    ...(info.config.chat_template && { chats: chats(conversations, { tokenizer, template }) }),
  };
}

export async function wholeBatch(dataset: Dataset, training = false, random = Math.random): Promise<Feeds> {
  return await dataset.batch([...Array(dataset.length).keys()], { training, random });
}

export const numbersOf = (tensor: Pick<Tensor, "data"> | undefined): number[] =>
  Array.from<number | bigint, number>(tensor!.data, Number);

/** For each picture, how far values from 0 to 1 are from the expected bytes, on average and of 255. */
export function meanErrors(actual: number[], expected: Tensor): number[] {
  const length = expected.data.length / expected.dims[0]!;
  const errors = Array<number>(actual.length / length).fill(0);
  actual.forEach(
    (value, at) => (errors[Math.floor(at / length)]! += Math.abs(255 * value - Number(expected.data[at])) / length),
  );
  return errors;
}
