import type { CheckpointState } from "../checkpoint-state.js";
import { asyncDispose } from "../handle.js";
import type { Source } from "../source.js";
import { bytesOf, type Feeds, sizeOf, type Tensor as PlainTensor } from "../tensor.js";
import { TrainingSession as FullSession } from "../training-session.js";
import { applyEnv } from "./env.js";
import { checkFeedNames, checkRunOptions, readFetches } from "./run-arguments.js";
import { type OnnxValue, Tensor } from "./tensor.js";

/** The four files of `generate_artifacts`. */
export interface TrainingSessionCreateOptions {
  /** The `checkpoint` file, a later save, or a loaded state. */
  checkpointState: Source | CheckpointState;
  /** `training_model.onnx`. */
  trainModel: Source;
  /** `optimizer_model.onnx`, which `runOptimizerStep` needs. */
  optimizerModel?: Source;
  /** `eval_model.onnx`, which `runEvalStep` needs. */
  evalModel?: Source;
}

/** The types that onnxruntime-web kept under this name. To run an exported model, use that package. */
export declare namespace InferenceSession {
  /** Tensors by input name. */
  type FeedsType = Readonly<Record<string, OnnxValue | PlainTensor>>;
  /** The names of outputs, or each name with null or a tensor to fill. */
  type FetchesType = readonly string[] | Readonly<Record<string, OnnxValue | null>>;
  /** Tensors by output name. */
  type OnnxValueMapType = Readonly<Record<string, OnnxValue>>;
  /** The results of a step. */
  type ReturnType = OnnxValueMapType;
  /** Accepted, and ignored. */
  type RunOptions = object;
  /** Accepted, and ignored. */
  type SessionOptions = object;
}

/** Outputs, by name. */
type Results = InferenceSession.ReturnType;

function toResult(name: string, { type, data, dims }: PlainTensor, target: OnnxValue | null | undefined): OnnxValue {
  if (!target) return new Tensor(type, data as Float32Array, dims);
  if (target.type !== type || target.data.length !== data.length) {
    throw new Error(`The tensor given for '${name}' must be ${type} with dims [${dims.join(", ")}].`);
  }
  bytesOf(target.data as Float32Array).set(bytesOf(data));
  return target;
}

/** The `TrainingSession` of `onnxruntime-web/training` 1.19.2. */
export class TrainingSession implements AsyncDisposable {
  /** The same session with ontrain's whole API: saving, the learning rate, schedules, `fit` and export. */
  readonly session: FullSession;
  readonly #hasEvalModel: boolean;

  private constructor(session: FullSession, hasEvalModel: boolean) {
    this.session = session;
    this.#hasEvalModel = hasEvalModel;
  }

  /** Loads the artifacts. */
  static async create(
    options: TrainingSessionCreateOptions,
    _sessionOptions?: InferenceSession.SessionOptions,
  ): Promise<TrainingSession> {
    applyEnv();
    const { checkpointState, trainModel } = options;
    // An empty string or null stood for no model.
    const [evalModel, optimizerModel] = [options.evalModel, options.optimizerModel].map((model) =>
      model === "" ? undefined : (model ?? undefined),
    );
    const session = await FullSession.create({ checkpointState, trainModel, evalModel, optimizerModel });
    return new TrainingSession(session, evalModel !== undefined);
  }

  /** The feeds of {@link TrainingSession.runTrainStep}. */
  get trainingInputNames(): readonly string[] {
    return this.session.inputNames(true);
  }

  /** Its outputs. The first is the loss. */
  get trainingOutputNames(): readonly string[] {
    return this.session.outputNames(true);
  }

  /** The feeds of {@link TrainingSession.runEvalStep}. It throws without an eval model. */
  get evalInputNames(): readonly string[] {
    this.#requireEvalModel();
    return this.session.inputNames(false);
  }

  /** Its outputs. It throws without an eval model. */
  get evalOutputNames(): readonly string[] {
    this.#requireEvalModel();
    return this.session.outputNames(false);
  }

  /** Runs forward and backward, and adds to the gradients. It gives all outputs, or those in `fetches`. */
  runTrainStep(
    feeds: InferenceSession.FeedsType,
    fetchesOrOptions?: InferenceSession.FetchesType | InferenceSession.RunOptions,
    options?: InferenceSession.RunOptions,
  ): Promise<Results> {
    return this.#run(true, feeds, fetchesOrOptions, options);
  }

  /**
   * Runs the eval model. Each result can also be read under the name of the training model's output at its position,
   * which is where onnxruntime-web put it.
   */
  async runEvalStep(
    feeds: InferenceSession.FeedsType,
    fetchesOrOptions?: InferenceSession.FetchesType | InferenceSession.RunOptions,
    options?: InferenceSession.RunOptions,
  ): Promise<Results> {
    const { evalOutputNames, trainingOutputNames } = this;
    const results = await this.#run(false, feeds, fetchesOrOptions, options);
    for (const [name, value] of Object.entries(results)) {
      const alias = trainingOutputNames[evalOutputNames.indexOf(name)];
      if (alias !== undefined && !evalOutputNames.includes(alias)) Object.defineProperty(results, alias, { value });
    }
    return results;
  }

  /** Updates the weights from the gradients. It rejects without an optimizer model. */
  async runOptimizerStep(options?: InferenceSession.RunOptions): Promise<void> {
    checkRunOptions(options);
    await this.session.optimizerStep();
  }

  /** Makes the next training step overwrite the gradients. */
  lazyResetGrad(): Promise<void> {
    return this.session.lazyResetGrad();
  }

  /** The number of elements in the parameters. */
  getParametersSize(trainableOnly = true): Promise<number> {
    return Promise.resolve(this.#countElements(trainableOnly));
  }

  /** The parameters as one float32 tensor, in the order of the training model's inputs. */
  async getContiguousParameters(trainableOnly = true): Promise<OnnxValue> {
    return new Tensor("float32", await this.session.toBuffer(trainableOnly));
  }

  /** Sets the parameters from the bytes of what {@link TrainingSession.getContiguousParameters} gives. */
  async loadParametersBuffer(buffer: Uint8Array, trainableOnly = true): Promise<void> {
    const bytes = this.#countElements(trainableOnly) * Float32Array.BYTES_PER_ELEMENT;
    if (buffer.length !== bytes) {
      throw new Error(
        `The buffer has ${String(buffer.length)} bytes, but the parameters take ${String(bytes)}: ` +
          "4 for each element that getParametersSize counts.",
      );
    }
    await this.session.fromBuffer(new Float32Array(new Uint8Array(buffer).buffer), trainableOnly);
  }

  /** Frees the session. */
  release(): Promise<void> {
    return this.session.release();
  }

  /** Calls {@link TrainingSession.release}, for `await using`. */
  [asyncDispose](): Promise<void> {
    return this.release();
  }

  #requireEvalModel(): void {
    if (!this.#hasEvalModel) throw new Error("This training session has no evalModel. Pass one to create.");
  }

  #countElements(trainableOnly: boolean): number {
    return this.session.parameters
      .filter(({ trainable }) => trainable || !trainableOnly)
      .reduce((sum, { dims }) => sum + sizeOf(dims), 0);
  }

  async #run(training: boolean, feeds: unknown, fetchesOrOptions: unknown, options: unknown): Promise<Results> {
    const fetches = readFetches(fetchesOrOptions, options, this.session.outputNames(training));
    checkFeedNames(feeds, this.session.inputNames(training));
    const step = training ? "trainStep" : "evalStep";
    const { outputs } = await this.session[step](feeds as Feeds, { outputs: [...fetches.keys()] });
    return Object.fromEntries(
      Object.entries(outputs).map(([name, output]) => [name, toResult(name, output, fetches.get(name))]),
    );
  }
}

/** Types, under the names that onnxruntime-web gave them. */
export declare namespace TrainingSession {
  /** A file's URL or bytes. */
  type UriOrBuffer = string | Uint8Array;
}
