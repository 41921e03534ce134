import { hasCode, OntrainError } from "../errors.js";
import { checkWeights } from "../fit/options.js";
import type { ExportFilesOptions } from "../messages.js";
import { TrainingSession } from "../training-session.js";
import { fields, isRecord, mapValues, oneOf, optional, satisfying } from "../util/check.js";
import { checkDtype, type Dtype, modelPath } from "./dtypes.js";
import { outlineOf } from "./outline.js";
import type { Pretrained } from "./pretrained.js";
import { checkId, responseOf } from "./repository.js";
import { type Folder, serve, type TransformersEnv } from "./serve.js";

/** What {@link useInTransformers} takes. */
export interface TransformersOptions extends Pick<ExportFilesOptions, "quantize" | "weights"> {
  /** The model that the session was made from. It gives the configuration, the tokenizer and the processor. */
  base: Pretrained;
  /** The name to give `pipeline`, such as `"me/search"`. */
  as: string;
}

const SETTINGS = "transformers.js_config";
/** The pipelines for features take the first of these outputs that a model has. */
const FEATURES = ["last_hidden_state", "logits", "token_embeddings", "image_embeds"];

const checkEnv = satisfying(
  "the env of transformers.js",
  (value): value is TransformersEnv => isRecord(value) && typeof value.remotePathTemplate === "string",
);
const checkSession = satisfying("a TrainingSession", (value) => value instanceof TrainingSession);
const checkOptions = fields({
  base: satisfying(
    "what pretrained() gives",
    (value): value is Pretrained => isRecord(value) && isRecord(value.config) && typeof value.file === "function",
  ),
  as: checkId,
  quantize: optional(oneOf("q8", "q4")),
  weights: checkWeights,
});

const hasInput = ({ description }: TrainingSession, input: string): boolean =>
  description.inputs.some(({ name }) => name === input);

function refuseWhatCannotRun(session: TrainingSession, isPair: boolean): void {
  const { embedding } = session.description;
  if (isPair && !hasInput(session, "use_cache_branch")) {
    const reason =
      "transformers.js needs that of decoder_model_merged.onnx. Train from that file, or use session.generate.";
    throw new OntrainError("UNSUPPORTED", `useInTransformers cannot serve a decoder without a cache: ${reason}`);
  }
  const outputs = session.outputNames(false);
  if (embedding && embedding.from !== FEATURES.find((name) => outputs.includes(name))) {
    const reason = `transformers.js pools the first of ${FEATURES.join(", ")}. Use session.predict, or set embedding.from.`;
    throw new OntrainError(
      "UNSUPPORTED",
      `useInTransformers cannot serve an embedding of "${embedding.from}": ${reason}`,
    );
  }
}

/** The keys of config.json that make a pipeline name and score the classes as `classify` does. */
function classSettings(session: TrainingSession, { config }: Pretrained, metadata = new Map<string, string>()): object {
  const { head, tensors, losses } = session.description;
  const isMultiLabel = metadata.has("ontrain.multi_label");
  const recorded = [...metadata].filter(([key]) => key.startsWith("ontrain.class.")).map(([, name]) => name);
  const known = recorded.length > 0 ? recorded : undefined;
  const hasOneScore = known?.length === 2 && isRecord(config.id2label) && Object.keys(config.id2label).length === 1;
  const count = head ? tensors.findLast(({ name }) => name === "head.bias")?.dims[0] : hasOneScore ? 1 : undefined;
  // A single score is that of the last class.
  const names = count ? Array.from({ length: count }, (_, i) => known?.at(count === 1 ? -1 : i) ?? String(i)) : known;
  const problem = isMultiLabel || count === 1 ? "multi" : count || losses.some(({ takes }) => takes) ? "single" : "";
  return {
    ...(problem && { problem_type: `${problem}_label_classification` }),
    ...(names && {
      id2label: Object.fromEntries(names.entries()),
      label2id: Object.fromEntries(names.map((name, index) => [name, index])),
    }),
  };
}

/** The export has no external data, and one dtype on every device. */
function fileSettings({ config }: Pretrained, dtype: Dtype): object {
  const own = isRecord(config[SETTINGS]) ? config[SETTINGS] : {};
  const pinned = (settings: unknown): object => ({ ...(settings as object), dtype, use_external_data_format: false });
  const devices = isRecord(own.device_config) ? mapValues(own.device_config, pinned) : {};
  return { [SETTINGS]: { ...pinned(own), device_config: devices } };
}

/** Only `exportModelFiles` quantizes, and a model in floats may be too large for its Blob. */
async function exportModel(
  session: TrainingSession,
  { quantize, weights }: ReturnType<typeof checkOptions>,
  half: ExportFilesOptions["half"],
): Promise<Uint8Array> {
  const lora = session.description.tensors.some(({ role }) => role === "quantized") ? "keep" : "merge";
  const options = { lora, ...(weights && { weights }), ...(half && { half }) } as const;
  if (!quantize) return session.exportModelForInferencing(undefined, options);
  const files = await session.exportModelFiles(undefined, { ...options, quantize });
  return new Uint8Array(await files["model.onnx"].arrayBuffer());
}

function folderOf(models: Map<string, Uint8Array>, dtype: Dtype, config: object, baseFile: Pretrained["file"]): Folder {
  return async (path) => {
    if (path === "config.json") return responseOf(new TextEncoder().encode(JSON.stringify(config)));
    const model = models.get(path);
    if (model) return responseOf(model);
    // The base's would be the model as it was before training.
    if (path.includes(".onnx")) {
      const advice = "Leave dtype out of the pipeline's options, or give useInTransformers that quantize.";
      throw new OntrainError(
        "NOT_FOUND",
        `The tuned model has the dtype "${dtype}", so there is no ${path}. ${advice}`,
      );
    }
    return baseFile(path).catch((error: unknown) => {
      if (hasCode(error, "NOT_FOUND")) return undefined;
      throw error;
    });
  };
}

/**
 * Lets transformers.js load the session's model, as it is now, under the name `as`. Nothing is stored or uploaded.
 * Call it again after more training, and make a new pipeline.
 *
 * @param env - The `env` that transformers.js exports. Its `customCache` and `fetch` are wrapped.
 * @throws `UNSUPPORTED` for an encoder whose decoder has no cache, and for an embedding of a value that pipelines do not read.
 * @example
 * await useInTransformers(env, session, { base, as: "me/topics" });
 * const classify = await pipeline("text-classification", "me/topics");
 */
export async function useInTransformers(
  env: TransformersEnv,
  session: TrainingSession,
  options: TransformersOptions,
): Promise<void> {
  checkEnv(env, "env");
  checkSession(session, "session");
  const checked = checkOptions(options, "options");
  const { base, as, quantize } = checked;
  const dtype = quantize ?? checkDtype(base.dtype, "options.base.dtype");
  const isPair = hasInput(session, "decoder_input_ids");
  refuseWhatCannotRun(session, isPair);

  const model = await exportModel(session, checked, isPair ? "decoder" : undefined);
  const models = new Map([[modelPath(isPair ? "decoder_model_merged" : "model", dtype), model]]);
  if (isPair) models.set(modelPath("encoder_model", dtype), await exportModel(session, checked, "encoder"));
  const config = {
    ...base.config,
    ...classSettings(session, base, outlineOf(model)?.metadata),
    ...fileSettings(base, dtype),
  };
  serve(env, as, folderOf(models, dtype, config, base.file));
}
