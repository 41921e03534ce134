import * as nn from "ontrain/nn";
import { mapValues } from "../../../js/util/check.js";
import { floats, int64s } from "../support/index.js";

const X = [-1.5, 0.5, 2, 1, -0.25, 3];
const K = [2, 0, 1, 1, 1, 0];
export const valueFeeds = { x: floats(X, [2, 3]), k: int64s(K, [2, 3]) };

const x = nn.input("x", [3]);
const k = nn.input("k", [3], { type: "int64" });
const each = (compute: (x: number, k: number) => number | boolean) =>
  X.map((value, at) => Number(compute(value, K[at]!)));
const rowSum = (at: number) =>
  X.slice(at - (at % 3), at - (at % 3) + 3).reduce((sum, value) => sum + Math.exp(value), 0);

/** A value, its elements for `valueFeeds`, and its shape if that is not [2, 3]. */
export const valueCases: Record<string, [nn.Value, number[], number[]?]> = {
  add: [x.add([1, 2, 3]), [-0.5, 2.5, 5, 2, 1.75, 6]],
  sub: [nn.constant(1).sub(x), each((x) => 1 - x)],
  mul: [k.mul(0.5), each((_, k) => k / 2)],
  div: [k.div(k.add(1)), each((_, k) => k / (k + 1))],
  pow: [x.abs().pow(k), each((x, k) => Math.abs(x) ** k)],
  unary: [x.square().sqrt().log().neg().exp(), each((x) => 1 / Math.abs(x))],
  maximum: [x.maximum(k), each(Math.max)],
  minimum: [x.minimum(k), each(Math.min)],
  clamp: [x.clamp(-1, 2), each((x) => Math.min(Math.max(x, -1), 2))],
  clampAbove: [x.clamp(-Infinity, 1), each((x) => Math.min(x, 1))],
  equal: [x.equal(k), each((x, k) => x === k)],
  notEqual: [x.notEqual(k), each((x, k) => x !== k)],
  less: [x.less(1), each((x) => x < 1)],
  lessEqual: [x.lessEqual(1), each((x) => x <= 1)],
  greater: [k.greater(0.5).mul(3), each((_, k) => (k > 0.5 ? 3 : 0))],
  greaterEqual: [x.greaterEqual(k), each((x, k) => x >= k)],
  logicalAnd: [x.greater(0).logicalAnd(k), each((x, k) => x > 0 && k !== 0)],
  logicalOr: [x.less(0).logicalOr(k), each((x, k) => x < 0 || k !== 0)],
  logicalXor: [x.less(0).logicalXor(k.logicalNot()), each((x, k) => x < 0 !== (k === 0))],
  where: [x.where(k, -7), each((x, k) => (k ? x : -7))],
  freeWhere: [nn.where(x.less(0), 0.5, k), each((x, k) => (x < 0 ? 0.5 : k))],
  sum: [x.sum(-1), [1, 3.75], [2]],
  mean: [k.mean(), [5 / 6], []],
  max: [x.max(0, { keepDims: true }), [1, 0.5, 3], [1, 3]],
  min: [x.min([0, 1]), [-1.5], []],
  ofNoAxes: [x.sum([]), X],
  logSumExp: [x.logSumExp(1), [0, 3].map((at) => Math.log(rowSum(at))), [2]],
  matmul: [x.matmul([[1], [2], [4]]), [7.5, 12.5], [2, 1]],
  softmax: [x.softmax(), X.map((value, at) => Math.exp(value) / rowSum(at))],
  logSoftmax: [x.transpose().logSoftmax(0).transpose([1, 0]), X.map((value, at) => value - Math.log(rowSum(at)))],
  logSigmoid: [x.mul(70).logSigmoid(), each((x) => Math.min(70 * x, 0) - Math.log1p(Math.exp(-Math.abs(70 * x))))],
  elu: [x.elu(2), each((x) => (x > 0 ? x : 2 * Math.expm1(x)))],
  size: [k.size(0).div(x.size(-1)), [2 / 3], []],
  reshape: [x.reshape([-1, 1, 3]).squeeze(1).unsqueeze(-1), X, [2, 3, 1]],
  slice: [x.slice(1, 1).slice(-1, 0, -1), [0.5, -0.25], [2, 1]],
  gather: [x.gather([2, 0], 1), [2, -1.5, 3, 1], [2, 2]],
  lookUp: [nn.constant([10, 20, 30]).gather(k.cast("float32")), each((_, k) => 10 + 10 * k)],
  takeAlong: [x.takeAlong(k), [2, -1.5, 0.5, -0.25, -0.25, 1]],
  oneHot: [k.slice(1, 0, 2).sub(1).oneHot(2), [0, 1, 0, 0, 1, 0, 1, 0], [2, 2, 2]],
  cast: [x.cast("int32"), each(Math.trunc)],
  concat: [nn.concat([x, k], 0), [...X, ...K], [4, 3]],
  itself: [x, X],
  op: [nn.op("LeakyRelu", [nn.op("Sin", [x])], { alpha: 2 }), each((x) => Math.sin(x) * (Math.sin(x) < 0 ? 2 : 1))],
  opWithGap: [nn.op("Clip", [x, null, 1]), each((x) => Math.min(x, 1))],
  opWithIndex: [nn.op("CumSum", [x, 1], { reverse: true }, { shape: [null, 3] }), [1, 2.5, 2, 3.75, 2.75, 3]],
  opWithAxes: [nn.op("ReduceL1", [x], { axes: [1], keepdims: 0 }, { shape: [null] }), [4, 4.25], [2]],
};

export const valueModel = nn.model(mapValues(valueCases, ([value]) => value));
