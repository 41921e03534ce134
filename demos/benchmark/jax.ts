import { blockUntilReady, defaultDevice, init, jit, lax, nn, numpy as np, tree, valueAndGrad } from "@jax-js/jax";
import type { Step } from "./batches.js";
import { logitsOf, type Network, type Operators, trains, type Weight } from "./networks.js";

type Arrays = Record<string, np.Array>;

// A jax-js call consumes its arguments, so each takes a reference. Under `jit` the ones left over hold no memory.
const share = (x: np.Array | number) => (typeof x === "number" ? x : x.ref);
const swapLast = (x: np.Array) => np.swapaxes(x.ref, -1, -2);

const operators: Operators<np.Array> = {
  shape: (x) => x.shape,
  constant: (values, shape) => np.array(values, { shape }),
  add: (a, b) => a.ref.add(share(b)),
  subtract: (a, b) => a.ref.sub(b.ref),
  multiply: (a, b) => a.ref.mul(share(b)),
  inverseRoot: (x) => np.reciprocal(np.sqrt(x.ref)),
  mean: (x, axes) => np.mean(x.ref, axes, { keepdims: true }),
  reshape: (x, shape) => x.ref.reshape(shape),
  transpose: (x, axes) => x.ref.transpose(axes),
  halves: (x) => np.split(x.ref, 2, -1),
  join: (parts) => np.concatenate(parts, -1),
  matMul: (a, b, transposeB) => np.matmul(a.ref, transposeB ? swapLast(b) : b.ref),
  linear(x, weight, bias, relu) {
    const product = np.matmul(x.ref, swapLast(weight));
    const y = bias ? product.add(bias.ref) : product;
    return relu ? nn.relu(y) : y;
  },
  rows: (table, indices) => table.ref.slice(indices.ref),
  column: (x, index) => x.ref.slice([], index),
  activation(name, x) {
    if (name === "gelu") return nn.gelu(x.ref, { approximate: false });
    return name === "tanh" ? np.tanh(x.ref) : nn[name](x.ref);
  },
  conv(x, filter, stride, featureGroupCount) {
    const padding: [number, number] = [filter.shape[2]! >> 1, filter.shape[2]! >> 1];
    return lax.convGeneralDilated(x.ref, filter.ref, [stride, stride], [padding, padding], { featureGroupCount });
  },
  maxPool(x, size, stride, padding) {
    // Padding with zeros is right after a ReLU.
    const padded = np.pad(
      x.ref,
      [0, 0, padding, padding].map((width): [number, number] => [width, width]),
    );
    return lax.reduceWindow(padded, np.max, [size, size], [stride, stride]);
  },
};

export async function prepare(network: Network, given: Map<string, Weight>, device: "wasm" | "webgpu"): Promise<Step> {
  if (!(await init(device)).includes(device)) throw new Error("Its back end did not start.");
  defaultDevice(device);
  const [initial, frozen]: [Arrays, Arrays] = [{}, {}];
  for (const [name, weight] of given) {
    (trains(name, weight) ? initial : frozen)[name] = np.array(weight.values, { shape: weight.shape });
  }

  function lossOf(trained: Arrays, fixed: Arrays, input: np.Array, labels: np.Array): np.Array {
    const logits = logitsOf(network, operators, (name) => trained[name] ?? fixed[name]!, input).slice([0, labels.size]);
    const [count, classes] = logits.shape as [number, number];
    return nn
      .logSoftmax(logits)
      .mul(nn.oneHot(labels, classes))
      .sum()
      .mul(-1 / count);
  }

  // AdamW, with the bias corrections of both moments folded into `rate`.
  const step = jit((state: Arrays[], fixed: Arrays, input: np.Array, labels: np.Array, rate: np.Array) => {
    const [weights, means, squares] = state as [Arrays, Arrays, Arrays];
    const [loss, gradients] = valueAndGrad((trained: Arrays) => lossOf(trained, fixed, input, labels))(
      tree.ref(weights),
    );
    const next: [Arrays, Arrays, Arrays] = [{}, {}, {}];
    for (const [name, gradient] of Object.entries<np.Array>(gradients)) {
      const mean = (next[1][name] = means[name]!.mul(0.9).add(gradient.ref.mul(0.1)));
      const square = (next[2][name] = squares[name]!.mul(0.999).add(np.square(gradient).mul(0.001)));
      next[0][name] = weights[name]!.mul(1 - 1e-5).sub(mean.ref.mul(rate.ref).div(np.sqrt(square.ref).add(1e-8)));
    }
    return { loss, next };
  });

  const zeros = () => Object.fromEntries(Object.entries(initial).map(([name, { shape }]) => [name, np.zeros(shape)]));
  let state: Arrays[] = [initial, zeros(), zeros()];
  let steps = 0;
  return async ({ dims, input, labels }) => {
    steps += 1;
    const rate = np.array((1e-3 * Math.sqrt(1 - 0.999 ** steps)) / (1 - 0.9 ** steps));
    const { loss, next } = step(state, tree.ref(frozen), np.array(input, { shape: dims }), np.array(labels), rate);
    // The loss is ready long before the update is.
    state = await blockUntilReady(next);
    return (await loss.data())[0];
  };
}
