// Starting values for weights, as TensorFlow.js draws them.
import { checkTensor, copyTensor, type Tensor } from "../../tensor.js";
import { byType, type Check, fields, finite, invalid, isRecord, oneOf, positive, text } from "../../util/check.js";
import { type Checked, withDefault } from "../../util/check.js";
import { hashOfText } from "../../util/hash.js";
import { countOf, show } from "../graph/dims.js";

/** The initialisers that need no settings. */
export type InitializerName =
  | "zeros"
  | "ones"
  | "identity"
  | "orthogonal"
  | "randomNormal"
  | "randomUniform"
  | "truncatedNormal"
  | "varianceScaling"
  | `${"glorot" | "he" | "leCun"}${"Normal" | "Uniform"}`;

/** An initialiser with settings. Each type takes only its own. */
export interface InitializerOptions {
  /** Which initialiser. */
  type: InitializerName | "constant";
  /** For `constant`. */
  value?: number;
  /** For `identity` and `orthogonal`. By default, 1. */
  gain?: number;
  /** For `randomNormal` and `truncatedNormal`. By default, 0. */
  mean?: number;
  /** For `randomNormal` and `truncatedNormal`. By default, 0.05. */
  stddev?: number;
  /** For `randomUniform`. By default, -0.05. */
  minval?: number;
  /** For `randomUniform`. By default, 0.05. */
  maxval?: number;
  /** For `varianceScaling`. By default, 1. */
  scale?: number;
  /** For `varianceScaling`. By default, `"fanIn"`. */
  mode?: "fanIn" | "fanOut" | "fanAvg";
  /** For `varianceScaling`. By default, `"normal"`. */
  distribution?: "normal" | "uniform";
}

/** How a weight starts: drawn at random, or as a tensor of its shape. */
export type Initializer = InitializerName | InitializerOptions | Tensor;

/** Numbers between 0 and 1, exclusive. */
type Random = () => number;

/**
 * Gives a weight's elements.
 * @internal
 */
export type Draw = (random: Random) => Float32Array;

/**
 * Refuses a shape that it cannot fill. The fans are those of `layout`, which is by default `dims`.
 * @internal
 */
export type Fill = (dims: readonly number[], layout?: readonly number[]) => Draw;

/**
 * A stream that depends only on `key`: a counter, through MurmurHash3's finalizer twice. A saved run resumes only on
 * the model that it began with, so neither this nor what is drawn from it may change.
 * @internal
 */
export function randomOf(key: string): Random {
  const [start, salt] = hashOfText(key).words();
  const scramble = (word: number): number => {
    word = Math.imul(word ^ (word >>> 16), 0x85ebca6b);
    word = Math.imul(word ^ (word >>> 13), 0xc2b2ae35);
    return word ^ (word >>> 16);
  };
  let counter = start;
  return () => ((scramble(scramble(counter++) ^ salt) >>> 0) + 0.5) / 2 ** 32;
}

const normal = (random: Random): number => Math.sqrt(-2 * Math.log(random())) * Math.cos(2 * Math.PI * random());

function truncatedNormal(random: Random): number {
  for (;;) {
    const value = normal(random);
    if (Math.abs(value) <= 2) return value;
  }
}

function eachElement(next: (random: Random, index: number) => number): Fill {
  return (dims) => (random) => new Float32Array(countOf(dims) ?? 0).map((_, index) => next(random, index));
}

function varianceScaling(scale: number, mode: string, distribution: string): Fill {
  return (dims, layout = dims) => {
    const window = countOf(layout.slice(0, -2)) ?? 1;
    const [fanIn = 1, fanOut = Math.sqrt(fanIn)] = layout.slice(-2).map((size) => size * window);
    // A vector has one fan.
    const fan = layout.length < 2 ? fanOut : ({ fanIn, fanOut }[mode] ?? (fanIn + fanOut) / 2);
    const deviation = Math.sqrt(scale / fan);
    const unit = distribution === "normal" ? truncatedNormal : (random: Random) => Math.sqrt(3) * (2 * random() - 1);
    return eachElement((random) => deviation * unit(random))(dims);
  };
}

/** Gram and Schmidt's process, on `count` random vectors of this length. */
function orthonormal(count: number, length: number, random: Random): Float64Array[] {
  const dot = (a: Float64Array, b: Float64Array): number => {
    let sum = 0;
    for (let at = 0; at < length; at++) sum += (a[at] ?? 0) * (b[at] ?? 0);
    return sum;
  };
  const basis: Float64Array[] = [];
  while (basis.length < count) {
    const vector = new Float64Array(length).map(() => normal(random));
    for (const earlier of basis) {
      const share = dot(vector, earlier);
      for (let at = 0; at < length; at++) vector[at] = (vector[at] ?? 0) - share * (earlier[at] ?? 0);
    }
    const norm = Math.sqrt(dot(vector, vector));
    basis.push(vector.map((element) => element / norm));
  }
  return basis;
}

function orthogonal(gain: number, name: string): Fill {
  return (dims, layout = dims) => {
    if (layout.length < 2) throw invalid(`${name} is orthogonal, which a weight of shape ${show(dims)} cannot be.`);
    const [rows, columns] = [countOf(layout.slice(0, -1)) ?? 1, layout.at(-1) ?? 1];
    return (random) => {
      const basis = orthonormal(Math.min(rows, columns), Math.max(rows, columns), random);
      return new Float32Array(rows * columns).map((_, index) => {
        const [row, column] = [Math.floor(index / columns), index % columns];
        return gain * ((rows < columns ? basis[row]?.[column] : basis[column]?.[row]) ?? 0);
      });
    };
  };
}

function identity(gain: number, name: string): Fill {
  return (dims) => {
    const [size = 0] = dims;
    if (dims.length !== 2 || dims[1] !== size) throw invalid(`${name} is identity, but ${show(dims)} is not square.`);
    return eachElement((_, index) => (index % (size + 1) === 0 ? gain : 0))(dims);
  };
}

function given(tensor: Tensor, name: string): Fill {
  const { data, dims: own } = copyTensor(tensor);
  return (dims) => {
    if (show(dims) !== show(own)) throw invalid(`${name} has the shape ${show(own)}, but the weight ${show(dims)}.`);
    return eachElement((_, index) => Number(data[index]))(dims);
  };
}

function type<F extends Record<string, Check<unknown>>>(
  checks: F,
  make: (settings: Checked<F>, name: string) => Fill,
): Check<Fill> {
  return (value, name) => make(fields<F>({ type: text, ...checks })(value, name), name);
}

const gain = { gain: withDefault(finite, 1) };
const bell = { mean: withDefault(finite, 0), stddev: withDefault(positive, 0.05) };
const scaling = (...settings: Parameters<typeof varianceScaling>) => type({}, () => varianceScaling(...settings));

const checkDrawn = byType({
  zeros: type({}, () => eachElement(() => 0)),
  ones: type({}, () => eachElement(() => 1)),
  constant: type({ value: finite }, ({ value }) => eachElement(() => value)),
  identity: type(gain, ({ gain }, name) => identity(gain, name)),
  orthogonal: type(gain, ({ gain }, name) => orthogonal(gain, name)),
  randomNormal: type(bell, ({ mean, stddev }) => eachElement((random) => mean + stddev * normal(random))),
  truncatedNormal: type(bell, ({ mean, stddev }) => eachElement((random) => mean + stddev * truncatedNormal(random))),
  randomUniform: type({ minval: withDefault(finite, -0.05), maxval: withDefault(finite, 0.05) }, ({ minval, maxval }) =>
    eachElement((random) => minval + (maxval - minval) * random()),
  ),
  varianceScaling: type(
    {
      scale: withDefault(positive, 1),
      mode: withDefault(oneOf("fanIn", "fanOut", "fanAvg"), "fanIn"),
      distribution: withDefault(oneOf("normal", "uniform"), "normal"),
    },
    ({ scale, mode, distribution }) => varianceScaling(scale, mode, distribution),
  ),
  glorotNormal: scaling(1, "fanAvg", "normal"),
  glorotUniform: scaling(1, "fanAvg", "uniform"),
  heNormal: scaling(2, "fanIn", "normal"),
  heUniform: scaling(2, "fanIn", "uniform"),
  leCunNormal: scaling(1, "fanIn", "normal"),
  leCunUniform: scaling(1, "fanIn", "uniform"),
});

/** @internal */
export function initializer(fallback: InitializerName): Check<Fill> {
  return withDefault(
    (value, name) =>
      isRecord(value) && "dims" in value ? given(checkTensor(value, name), name) : checkDrawn(value, name),
    fallback,
  );
}
