// `ontrain/ort`: the API of onnxruntime-web/training 1.19.2.
import { env } from "./env.js";
import { Tensor } from "./tensor.js";
import { TrainingSession } from "./training-session.js";

export type { Env } from "./env.js";
export type { OnnxValue, TypedTensor } from "./tensor.js";
export type { InferenceSession, TrainingSessionCreateOptions } from "./training-session.js";
export { env, Tensor, TrainingSession };

/** For programs that wrote `import ort from`. */
const ort: {
  /** The settings. */
  env: typeof env;
  /** The class of tensors. */
  Tensor: typeof Tensor;
  /** The class of sessions. */
  TrainingSession: typeof TrainingSession;
} = {
  env,
  Tensor,
  TrainingSession,
};
export default ort;
