import { CheckpointState } from "./checkpoint-state.js";
import { classesOf } from "./fit/classes.js";
import { classify } from "./fit/classify.js";
import { evaluate } from "./fit/evaluate.js";
import { fit } from "./fit/fit.js";
import { checkExamples } from "./fit/inference.js";
import { checkWeights } from "./fit/options.js";
import { predict } from "./fit/predict.js";
import { registerSchedule, warnIfScheduleEnded } from "./fit/schedule.js";
import { sendStep } from "./fit/step.js";
import { setTrainable } from "./fit/trainable.js";
import type { Data, Dataset, EpochResult, EvaluateOptions, Evaluation, FitOptions } from "./fit/types.js";
import { asyncDispose, type Task } from "./handle.js";
import { checkAdapter, LoraAdapter } from "./lora-adapter.js";
import { checkGenerateOptions, checkTokenIds, type GenerateOptions, type TokenIds } from "./lora/generate.js";
import type {
  ClassScore,
  ExportFilesOptions,
  ExportOptions,
  KernelProfile,
  MemoryEstimate,
  ModelDescription,
  ParameterInfo,
  StepResult,
} from "./messages.js";
import { move } from "./runtime/protocol.js";
import { createSession, type SessionParts } from "./session/create.js";
import { checkTrainable, type Trainable } from "./session/patterns.js";
import type {
  ArtifactOptions,
  ClassifyOptions,
  OutputOptions,
  PredictOptions,
  SessionOptions,
} from "./session/types.js";
import { buffersOf, checkDims, copyFeeds, type Feeds, flattening, type NestedFeeds, type Tensor } from "./tensor.js";
import { arrayOf, attached, classOf, finite, flag, integer, mismatch, optional } from "./util/check.js";
import { abortSignal, integerFrom, isRecord, oneOf, options as optionsOf, text } from "./util/check.js";
import { ignore } from "./util/tasks.js";

const checkNames = optional(arrayOf(text));
const checkOutputOptions = optionsOf({ outputs: checkNames });
const INFERENCE_OPTIONS = {
  adapter: checkAdapter,
  weights: checkWeights,
  batchSize: optional(integerFrom(1)),
  signal: optional(abortSignal),
};
const checkPredictOptions = optionsOf({ outputs: checkNames, ...INFERENCE_OPTIONS });
const EXPORT_OPTIONS = {
  lora: optional(oneOf("merge", "keep", "inputs")),
  half: optional(oneOf("encoder", "decoder")),
  weights: checkWeights,
};
const checkFilesOptions = optionsOf({
  ...EXPORT_OPTIONS,
  quantize: optional(oneOf("q8", "q4")),
  maxFileBytes: optional(integerFrom(1)),
});

/** A copy of the caller's tensors, marked to be moved to the core. */
function takeFeeds(feeds: unknown, name = "feeds"): Feeds {
  const copy = copyFeeds(feeds, name);
  return move(copy, buffersOf(copy));
}

/**
 * Trains a plain ONNX model.
 *
 * A session and its state share one queue: calls run in the order made, whether they are awaited or not. Feeds are
 * copied at the call. A call that fails leaves the weights as they were, and the session usable.
 *
 * @example
 * await using session = await TrainingSession.create({ model: "/model.onnx", loss: "crossEntropy" });
 * await session.fit({ input: images, labels }, { epochs: 3, checkpoint: "indexeddb://fashion" });
 * const tuned = await session.exportModelForInferencing();
 */
export class TrainingSession implements AsyncDisposable {
  readonly #parts: Omit<SessionParts, "state">;
  #state: CheckpointState | undefined;
  /** Settles once no `fit` of this session is running. */
  #fitsEnded: Promise<unknown> = Promise.resolve();

  private constructor({ state, ...parts }: SessionParts) {
    this.#parts = parts;
    this.#state = state;
    parts.context.runtime.watch(parts.handle.id, parts.provenance);
  }

  /**
   * Loads a plain model, or ONNX Runtime's training artifacts, and readies it for training.
   *
   * @throws `UNSUPPORTED`, listing every node that stands in the way, if the model cannot be trained.
   */
  static async create(options: SessionOptions | ArtifactOptions): Promise<TrainingSession> {
    return new TrainingSession(await createSession(options));
  }

  /** The model's weights and BatchNorm statistics, in the order of {@link TrainingSession.toBuffer}. */
  get parameters(): readonly ParameterInfo[] {
    return this.#parts.described.parameters;
  }

  /** Where the session computes. */
  get backend(): "cpu" | "webgpu" {
    return this.#parts.described.info.backend;
  }

  /** Whether a `fit` is running on the session's weights. */
  get fitting(): boolean {
    return this.#parts.provenance.fitting;
  }

  /** What the library has decided about the model, and why. A run that `fit` resumes brings its own decisions. */
  get description(): ModelDescription {
    return this.#parts.described.info.description;
  }

  /**
   * The live state, shared and not copied. It outlives the session: once you have read this property, the weights are
   * freed when both have been released, in either order, or have been garbage-collected.
   */
  get checkpointState(): CheckpointState {
    const { handle, context, provenance } = this.#parts;
    if (this.#state?.handle.released.aborted !== false)
      this.#state = CheckpointState.of(handle, { context, provenance });
    return this.#state;
  }

  /** The names of `trainStep`'s feeds, with the targets last. With `false`, those of `predict` or the eval model. */
  inputNames(training = true): string[] {
    return [...this.#parts.described.info[training ? "training" : "inference"].inputs];
  }

  /** The names of the outputs that `trainStep` can give. With `false`, those of `predict` or the eval model. */
  outputNames(training = true): string[] {
    return [...this.#parts.described.info[training ? "training" : "inference"].outputs];
  }

  /**
   * Trains on `data` for some epochs, and gives the results of all the run's epochs. It queues step by step, so other
   * calls, those of its callbacks included, run between steps. Its steps take nothing from their `forward`, `backward`
   * and `trainStep`: no gradients, BatchNorm statistics or random numbers.
   *
   * @throws `NON_FINITE` if the loss or a gradient is not finite. The last checkpoint is then left as it is.
   */
  async fit(data: Data, options?: FitOptions): Promise<EpochResult[]> {
    const running = fit(this.#parts, data, options);
    this.#fitsEnded = Promise.allSettled([this.#fitsEnded, running]).then(ignore);
    return running;
  }

  /** The loss, and for a classifier the accuracy, over all of `data` in inference mode. */
  evaluate(data: Data, options?: EvaluateOptions): Promise<Evaluation> {
    return evaluate(this.#parts, data, options);
  }

  /**
   * A whole step in one call: `trainStep`, `optimizerStep`, `schedulerStep` if there is a schedule, and
   * `lazyResetGrad`. If it rejects, its gradients and BatchNorm updates are discarded.
   */
  async step(feeds: NestedFeeds): Promise<{ loss: number }> {
    const batches = [copyFeeds(feeds, "feeds")];
    this.#parts.described.warnOfWrites();
    return this.#run(async (runtime, id) => {
      const { loss, learningRate } = await sendStep(runtime, id, batches, false);
      if (learningRate === 0) await warnIfScheduleEnded(this.#parts, runtime);
      return { loss };
    });
  }

  /** Runs forward and backward, and adds to the gradients. It gives only the outputs that are asked for. */
  async trainStep(feeds: NestedFeeds, options?: OutputOptions): Promise<StepResult> {
    const [copy, { outputs }] = [takeFeeds(feeds), checkOutputOptions(options, "options")];
    return this.#run((runtime, id) =>
      runtime.call("trainStep", id, copy, outputs ?? [], this.#parts.provenance.fitting),
    );
  }

  /**
   * Updates the weights from the gradients, which it keeps.
   *
   * @throws `NON_FINITE`, having changed nothing, if a gradient is not finite.
   */
  async optimizerStep(): Promise<void> {
    this.#parts.described.warnOfWrites();
    await this.#run(async (runtime, id) => {
      if ((await runtime.call("optimizerStep", id)) === 0) await warnIfScheduleEnded(this.#parts, runtime);
    });
  }

  /** Makes the next backward pass overwrite the gradients. */
  lazyResetGrad(): Promise<void> {
    return this.#run((runtime, id) => runtime.call("lazyResetGrad", id));
  }

  /** The loss and, by default, all outputs, in inference mode. */
  async evalStep(feeds: NestedFeeds, options?: OutputOptions): Promise<StepResult> {
    const [copy, { outputs }] = [takeFeeds(feeds), checkOutputOptions(options, "options")];
    return this.#run((runtime, id) => runtime.call("evalStep", id, copy, outputs));
  }

  /**
   * The model's outputs in inference mode. It needs no targets. A decoder's `present.*` come only when named. A
   * dataset's outputs come in its order, with zeros after the end of those that are shorter than the longest.
   */
  async predict(feeds: Feeds | Dataset, options?: PredictOptions): Promise<Record<string, Tensor>> {
    const examples = checkExamples(this.#parts, feeds);
    const { adapter, batchSize, signal, ...choices } = checkPredictOptions(options, "options");
    return LoraAdapter.lend(adapter, (lent) =>
      predict(this.#parts, {
        examples,
        batchSize,
        signal,
        call: (runtime, id, batch) => runtime.call("predict", id, batch, choices, lent),
      }),
    );
  }

  /**
   * Each example's classes with their probabilities, best first. Those add up to 1, unless the model was trained with
   * `bceWithLogits`, which scores each class by itself.
   */
  async classify(feeds: Feeds | Dataset, options?: ClassifyOptions): Promise<ClassScore[][]> {
    const examples = checkExamples(this.#parts, feeds);
    const { adapter, batchSize, signal, weights } = optionsOf(INFERENCE_OPTIONS)(options, "options");
    return LoraAdapter.lend(adapter, (lent) =>
      classify(this.#parts, {
        examples,
        batchSize,
        signal,
        call: (runtime, id, batch) =>
          runtime.call("classify", id, batch, { weights, classes: adapter ? undefined : classesOf(this.#parts) }, lent),
      }),
    );
  }

  /**
   * Continues a sequence with a language model, greedily by default, and gives the new token ids. The key-value cache
   * stays in the core. A model that was exported without one works too, but more slowly. For an encoder-decoder,
   * `inputIds` are the decoder's first tokens, and the encoder's inputs go in `options.feeds`.
   */
  async generate(inputIds: TokenIds, options: GenerateOptions): Promise<number[]> {
    const prompt = checkTokenIds(inputIds, "inputIds");
    const { adapter, stopTokens = [], onToken, signal, ...sampling } = checkGenerateOptions(options, "options");
    // A callback that called this session would wait for `generate` itself, so it is not awaited.
    const report = onToken && ((token: number) => void onToken(token));
    return LoraAdapter.lend(adapter, (lent) =>
      this.#run((runtime, id) =>
        runtime.call("generate", id, prompt, { ...sampling, stopTokens, adapter: lent }, report, signal),
      ),
    );
  }

  /** The first half of a training pass, for a loss that is computed elsewhere. It gives the model's outputs. */
  async forward(feeds: Feeds): Promise<Record<string, Tensor>> {
    const copy = takeFeeds(feeds);
    return this.#run((runtime, id) => runtime.call("forward", id, copy, this.#parts.provenance.fitting));
  }

  /**
   * The second half: adds to the gradients, given the loss's gradient for outputs of the last `forward`, and consumes
   * that pass. It gives the gradients of the inputs named in `options.inputs`.
   */
  async backward(
    outputGradients: Record<string, Tensor>,
    options?: { inputs?: readonly string[] },
  ): Promise<Record<string, Tensor>> {
    const copy = takeFeeds(outputGradients, "outputGradients");
    const { inputs } = optionsOf({ inputs: checkNames })(options, "options");
    return this.#run((runtime, id) => runtime.call("backward", id, copy, inputs ?? []));
  }

  /**
   * Changes what trains, as if the session had been created with this `trainable`. What goes on training keeps its
   * moments, and gradients that have not been applied are dropped. A change during `fit` is part of its run.
   */
  async setTrainable(trainable: Trainable): Promise<void> {
    const choice = checkTrainable(trainable, "trainable");
    await this.#run(async (runtime, id) =>
      setTrainable(this.#parts, runtime, await runtime.call("choose", id, choice)),
    );
  }

  /** Sets the rate for the next updates. A schedule replaces it at its next step. */
  async setLearningRate(rate: number): Promise<void> {
    finite(rate, "rate");
    await this.#setUp((runtime, id) => runtime.call("setLearningRate", id, rate));
  }

  /** The rate that the next update will use. */
  getLearningRate(): Promise<number> {
    return this.#run((runtime, id) => runtime.call("getLearningRate", id));
  }

  /** Clears the moments and the step count. */
  resetOptimizer(): Promise<void> {
    return this.#setUp((runtime, id) => runtime.call("resetOptimizer", id));
  }

  /**
   * Makes the rate rise linearly over `warmupSteps`, and then fall linearly to 0 at `totalSteps`. As in ONNX Runtime,
   * it is `initialRate` until the first `schedulerStep`, and the optimizer's earlier steps count. Registering again the
   * schedule that a checkpoint restored keeps its position and rate.
   */
  registerLinearLRScheduler(warmupSteps: number, totalSteps: number, initialRate: number): Promise<void> {
    return this.#registerSchedule("registerLinearLRScheduler", warmupSteps, totalSteps, initialRate);
  }

  /** As {@link TrainingSession.registerLinearLRScheduler}, but the rate falls along half a cosine. */
  registerCosineLRScheduler(warmupSteps: number, totalSteps: number, initialRate: number): Promise<void> {
    return this.#registerSchedule("registerCosineLRScheduler", warmupSteps, totalSteps, initialRate);
  }

  /** Sets the rate to the schedule's, at the optimizer's step count. */
  schedulerStep(): Promise<void> {
    return this.#run((runtime, id) => runtime.call("schedulerStep", id));
  }

  /** A copy of a trainable parameter's gradient, in its initializer's shape and layout. */
  async getGradient(name: string): Promise<Tensor> {
    text(name, "name");
    return this.#run((runtime, id) => runtime.call("getGradient", id, name));
  }

  /**
   * The weights as one flat array, in an order that depends only on the model and the options.
   *
   * @param onlyTrainable - By default true. `false` adds the frozen float weights and the BatchNorm statistics.
   */
  async toBuffer(onlyTrainable = true): Promise<Float32Array<ArrayBuffer>> {
    flag(onlyTrainable, "onlyTrainable");
    return this.#run((runtime, id) => runtime.call("toBuffer", id, onlyTrainable));
  }

  /**
   * Sets the weights from an array in the order of {@link TrainingSession.toBuffer}. The moments are kept.
   *
   * @param onlyTrainable - By default, the array's length tells.
   */
  async fromBuffer(buffer: Float32Array, onlyTrainable?: boolean): Promise<void> {
    if (classOf(buffer) !== "Float32Array") throw mismatch("buffer", "a Float32Array", buffer);
    optional(flag)(onlyTrainable, "onlyTrainable");
    const copy = attached(buffer, "buffer").slice();
    await this.#run((runtime, id) => runtime.call("fromBuffer", id, move(copy, [copy.buffer]), onlyTrainable));
  }

  /** Copies of what training changes, by name: the trainable tensors, and the BatchNorm statistics that move with them. */
  getWeights(): Promise<Record<string, Tensor>> {
    return this.#run((runtime, id) => runtime.call("getWeights", id));
  }

  /**
   * Sets any of the tensors that {@link TrainingSession.getWeights} gives. The moments are kept.
   *
   * @throws `INVALID_ARGUMENT`, having set nothing, for an unknown name, another shape, a value that is not finite or
   * a negative variance.
   */
  async setWeights(weights: Record<string, Tensor>): Promise<void> {
    const copy = takeFeeds(weights, "weights");
    await this.#run((runtime, id) => runtime.call("setWeights", id, copy));
  }

  /**
   * A plain ONNX model for any runtime: the original graph with the trained weights, and no loss.
   *
   * @param outputNames - Any values of the graph. By default, the model's outputs.
   */
  async exportModelForInferencing(
    outputNames?: readonly string[],
    options?: ExportOptions,
  ): Promise<Uint8Array<ArrayBuffer>> {
    const outputs = checkNames(outputNames, "outputNames");
    const choices = optionsOf(EXPORT_OPTIONS)(options, "options");
    return this.#run((runtime, id) =>
      runtime.call("exportModel", id, { outputs, ...choices, classes: classesOf(this.#parts) }),
    );
  }

  /**
   * As {@link TrainingSession.exportModelForInferencing}, but as files by name, and quantized if you ask for that.
   * A model of 2 GiB or more comes with its external data: `model.onnx_data`, `model.onnx_data_1` and so on.
   *
   * @throws `UNSUPPORTED` if the model is quantized already, or has nothing that `quantize` applies to.
   */
  async exportModelFiles(
    outputNames?: readonly string[],
    options?: ExportFilesOptions,
  ): Promise<{ "model.onnx": Blob } & Record<string, Blob>> {
    const outputs = checkNames(outputNames, "outputNames");
    const choices = checkFilesOptions(options, "options");
    const files = await this.#run((runtime, id) =>
      runtime.call("exportFiles", id, { outputs, ...choices, classes: classesOf(this.#parts) }),
    );
    return files as { "model.onnx": Blob };
  }

  /** A copy of the current LoRA weights, and of a new head. */
  exportAdapter(): Promise<LoraAdapter> {
    return LoraAdapter.of(this.#parts.context.runtime, (adapter) =>
      this.#run(async (runtime, id) => {
        await runtime.call("exportAdapter", id, adapter);
        if (!(await runtime.call("hasChangedFileWeights", id))) return;
        this.#parts.described.warn(
          "The model's own weights have been trained or set too, and an adapter does not hold those. " +
            "To keep them, save a checkpoint or export the model.",
        );
      }),
    );
  }

  /** The memory that training on inputs of these shapes would take, without allocating it. Targets may be left out. */
  async estimateMemory(
    shapes: Record<string, readonly number[] | Record<string, readonly number[]>>,
  ): Promise<MemoryEstimate> {
    const checked = flattening(checkDims, isRecord)(shapes, "shapes");
    return this.#run((runtime, id) => runtime.call("estimateMemory", id, checked));
  }

  /**
   * Times each kernel of a training step, in the order in which they run. It changes nothing.
   *
   * @example
   * console.table(await session.profile(feeds));
   */
  async profile(feeds: NestedFeeds): Promise<KernelProfile[]> {
    const copy = takeFeeds(feeds);
    return this.#run((runtime, id) => runtime.call("profile", id, copy));
  }

  /**
   * Frees the session once the earlier calls have run. Later calls, and a running `fit`, reject with `RELEASED`.
   * A `fit` that has been aborted saves first. Releasing twice is harmless.
   */
  async release(): Promise<void> {
    await this.#parts.handle.release();
    // So that the location of its checkpoint is unlocked by now.
    await this.#fitsEnded;
  }

  /** Calls {@link TrainingSession.release}, for `await using`. */
  [asyncDispose](): Promise<void> {
    return this.release();
  }

  #run<T>(task: Task<T>): Promise<T> {
    return this.#parts.handle.run(task);
  }

  /** For a call that `resume: "continue"` makes again, once it has restored a checkpoint over it. */
  #setUp(task: Task<void>): Promise<void> {
    const { provenance, setUp } = this.#parts;
    return this.#run(async (runtime, id) => {
      await task(runtime, id);
      if (provenance.origin === provenance.start && !provenance.underWay) setUp.push(task);
    });
  }

  async #registerSchedule(
    method: "registerLinearLRScheduler" | "registerCosineLRScheduler",
    warmupSteps: number,
    totalSteps: number,
    initialRate: number,
  ): Promise<void> {
    integer(warmupSteps, "warmupSteps");
    integer(totalSteps, "totalSteps");
    finite(initialRate, "initialRate");
    await this.#setUp((runtime, id) =>
      registerSchedule(this.#parts, runtime, () => runtime.call(method, id, warmupSteps, totalSteps, initialRate)),
    );
  }
}
