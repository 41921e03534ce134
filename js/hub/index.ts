// `ontrain/hub`: models from Hugging Face's hub, and tuned ones into transformers.js.
export type { Dtype } from "./dtypes.js";
export { type DownloadOptions, type Pretrained, pretrained, type PretrainedOptions } from "./pretrained.js";
export type { TransformersEnv } from "./serve.js";
export { type TransformersOptions, useInTransformers } from "./transformers.js";
