import type { DataType, Tensor } from "../tensor.js";

/** A tensor without its elements. */
export interface TensorType {
  /** The type of the elements. */
  type: DataType;
  /** The size of each axis. */
  dims: readonly number[];
}

/** A node's attributes by name. Floats and integers both come as numbers. */
export type CustomAttributes = Readonly<
  Record<string, number | string | readonly number[] | readonly string[] | Tensor | undefined>
>;

/** What {@link CustomOp.backward} gets. */
export interface BackwardArguments {
  /** What `forward` was given. */
  inputs: Tensor[];
  /** What `forward` gave. */
  outputs: Tensor[];
  /** The loss's gradient with respect to each output: zeros for one that the loss does not depend on. */
  outputGradients: Tensor[];
  /** To be filled. Each starts as zeros, and is null where no gradient is needed. */
  inputGradients: (Tensor | null)[];
  /** The node's attributes. */
  attributes: CustomAttributes;
}

/**
 * An operator of your own, for the nodes with its `domain` and `name`. Its functions are synchronous, and must give equal
 * results for equal arguments: a node may run more than once in a step, or only once if its inputs are constant.
 * An optional input that a node skips, before one that it gives, is null.
 */
export interface CustomOp {
  /** The domain of the nodes that this operator implements. */
  domain: string;
  /** Their `op_type`. */
  name: string;
  /** The shape rule. It runs once for each set of input shapes. */
  outputs(inputs: TensorType[], attributes: CustomAttributes): readonly TensorType[];
  /** Fills the `data` of the outputs, which start as zeros. */
  forward(inputs: Tensor[], outputs: Tensor[], attributes: CustomAttributes): void;
  /** Fills the `data` of the input gradients. Needed only if a gradient must pass through the operator. */
  backward?(args: BackwardArguments): void;
}
