// `ontrain/nn`: models and losses, written in JavaScript.
export type { Attribute } from "./graph/graph.js";
export * from "./layers/index.js";
export { loss } from "./loss.js";
export type * from "./loss.js";
export * from "./model.js";
export { fromTfjs, type TfjsOptions } from "./tfjs/from-tfjs.js";
export type { NestedNumbers } from "./values/constants.js";
export { concat, constant, where } from "./values/functions.js";
export { op, type OpOptions, type SeveralOutputs } from "./values/op.js";
export type { Axes, Operand, ReduceOptions, Shape, Value } from "./values/value.js";
