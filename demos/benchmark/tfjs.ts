import * as tf from "@tensorflow/tfjs-core";
import "@tensorflow/tfjs-core/dist/register_all_gradients.js";
import type { Step } from "./batches.js";
import { logitsOf, type Network, type Operators, trains, type Weight } from "./networks.js";

const ACTIVATIONS = { relu: tf.relu, relu6: tf.relu6, sigmoid: tf.sigmoid, tanh: tf.tanh, softmax: tf.softmax };

const channelsLast = (x: tf.Tensor) => tf.transpose(x, [0, 2, 3, 1]) as tf.Tensor4D;
const channelsFirst = (x: tf.Tensor) => tf.transpose(x, [0, 3, 1, 2]);

const operators: Operators<tf.Tensor> = {
  shape: (x) => x.shape,
  constant: tf.tensor,
  add: tf.add,
  subtract: tf.sub,
  multiply: tf.mul,
  inverseRoot: tf.rsqrt,
  mean: (x, axes) => tf.mean(x, axes, true),
  reshape: tf.reshape,
  transpose: (x, axes) => tf.transpose(x, axes),
  halves: (x) => tf.split(x, 2, -1),
  join: (parts) => tf.concat(parts, -1),
  matMul: (a, b, transposeB) => tf.matMul(a, b, false, transposeB),
  // Its fast path takes weights as [in, out], which is how `prepare` stores them.
  linear: (a, b, bias, relu) =>
    tf.fused.matMul({ a, b, bias, transposeB: a.shape[1] !== b.shape[0], activation: relu ? "relu" : "linear" }),
  rows: (table, indices) => tf.gather(table, indices),
  column: (x, index) => tf.squeeze(tf.slice(x, [0, index], [-1, 1]), [1]),
  activation(name, x) {
    if (name === "gelu") return tf.mul(tf.mul(x, 0.5), tf.add(tf.erf(tf.mul(x, Math.SQRT1_2)), 1));
    return name === "silu" ? tf.mul(x, tf.sigmoid(x)) : ACTIVATIONS[name](x);
  },
  // The transposes are work that a channels-last model would spare it. Its WebAssembly backend has no filter gradient.
  conv(x, filter, stride, groups) {
    const weights = tf.transpose(filter, groups > 1 ? [2, 3, 0, 1] : [2, 3, 1, 0]) as tf.Tensor4D;
    const convolve = groups > 1 ? tf.depthwiseConv2d : tf.conv2d;
    return channelsFirst(convolve(channelsLast(x), weights, stride, filter.shape[2]! >> 1));
  },
  maxPool: (x, size, stride, padding) => channelsFirst(tf.maxPool(channelsLast(x), size, stride, padding)),
};

/** For "wasm", the caller has imported that back end. */
export async function prepare(network: Network, given: Map<string, Weight>, device: "wasm" | "webgpu"): Promise<Step> {
  tf.enableProdMode();
  if (device === "webgpu") await import("@tensorflow/tfjs-backend-webgpu");
  if (!(await tf.setBackend(device))) throw new Error("Its back end did not start.");
  const weights: Record<string, tf.Tensor> = {};
  for (const [name, weight] of given) {
    weights[name] = tf.tidy(() => {
      const stored = tf.tensor(weight.values, weight.shape);
      const turned = stored.rank === 2 && !name.includes("embed") ? tf.transpose(stored) : stored;
      return trains(name, weight) ? tf.variable(turned) : turned;
    });
  }
  // It has no AdamW. Adam is a little less work.
  const optimizer = tf.train.adam(1e-3);
  return async ({ dims, input, labels }) => {
    const loss = optimizer.minimize(() => {
      const logits = tf.slice(
        logitsOf(network, operators, (name) => weights[name]!, tf.tensor(input, dims)),
        0,
        labels.length,
      );
      return tf.losses.softmaxCrossEntropy(tf.oneHot(tf.tensor(labels), logits.shape[1]!), logits);
    }, true)!;
    const [value] = await loss.data();
    loss.dispose();
    return value;
  };
}
