// Every layer, and nothing else: `fromTfjs` looks classes up here.
export { activation, elu, leakyReLU, prelu, reLU, softmax, thresholdedReLU } from "./activations.js";
export { multiHeadAttention } from "./attention.js";
export * from "./convolutions.js";
export { dense, embedding } from "./dense.js";
export { dropout, spatialDropout1d, spatialDropout2d } from "./dropout.js";
export * from "./merging.js";
export * from "./norms.js";
export * from "./pooling.js";
export * from "./preprocessing.js";
export * from "./recurrent.js";
export * from "./reshaping.js";
export * from "./wrappers.js";

export type { Activation, ActivationOptions, AlphaOptions, AxisOptions } from "./activations.js";
export type { PreluOptions, ReLUOptions, ThresholdOptions } from "./activations.js";
export type { AttentionOptions } from "./attention.js";
export type { BiasOptions, DenseOptions, EmbeddingOptions } from "./dense.js";
export type { DropoutOptions, RateOptions } from "./dropout.js";
export type { Initializer, InitializerName, InitializerOptions } from "./initializers.js";
export type { Layer, LayerOptions } from "./layer.js";
export type { Sizes } from "./windows.js";
