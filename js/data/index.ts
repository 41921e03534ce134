// `ontrain/data`: datasets from pictures, texts and tables.
export type { BatchContext, Dataset } from "../fit/types.js";
export { type ChatOptions, type ChatRecord, chats } from "./chats.js";
export type { ChatMessage, ChatTemplate } from "./chat-template.js";
export type { ImageOptions } from "./image-options.js";
export { type ImageRecord, images } from "./images.js";
export type { ClassOptions, Label, LabelledDataset } from "./labels.js";
export { type PairRecord, pairs } from "./pairs.js";
export type { Picture, Pixels } from "./pictures.js";
export { type RowOptions, rows } from "./rows.js";
export { type TextRecord, texts } from "./texts.js";
export type { TextOptions, Tokenizer } from "./tokenizer.js";
export { type WordDataset, type WordRecord, words } from "./words.js";
