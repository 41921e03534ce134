import {
  buildModel,
  elementCount,
  floats,
  int64s,
  node,
  type NodeSpec,
  randomFloats,
  type Tensors,
  type TestTensor,
} from "../support/index.js";

interface Value {
  name: string;
  dims: number[];
}

/** A seeded graph in which values are reused, viewed and recombined, so that fusion and memory planning are put to work. */
export class RandomGraph {
  readonly feeds: Tensors = {};
  readonly weights: Tensors = {};
  readonly nodes: NodeSpec[] = [];
  readonly outputs: Value[];
  readonly #constants: Tensors = {};
  readonly #values: Value[] = [];
  #state: number;
  #names = 0;

  constructor(seed: number, steps: number) {
    this.#state = seed;
    const dims = Array.from({ length: this.#draw(2, 4) }, () => this.#draw(1, 5));
    this.#values.push(this.#leaf(dims, this.feeds));
    while (this.#values.length <= steps) {
      const x = this.#draw(0, 2) ? this.#pick(this.#values.slice(-1)) : this.#pick(this.#values);
      const result = this.#pick(this.#steps)(x);
      if (result) this.#values.push(result);
    }
    const unread = this.#values.filter(({ name }) => !this.nodes.some(({ inputs }) => inputs.includes(name)));
    this.outputs = [...new Set([...unread, this.#pick(this.#values.slice(1))])];
  }

  model(): Uint8Array {
    return buildModel({
      inputs: Object.fromEntries(Object.entries(this.feeds).map(([name, { dims }]) => [name, [...dims]])),
      outputs: Object.fromEntries(this.outputs.map(({ name, dims }) => [name, dims])),
      initializers: { ...this.weights, ...this.#constants },
      nodes: this.nodes,
    });
  }

  #draw(low: number, high: number): number {
    this.#state = Math.imul(this.#state, 1664525) + 1013904223;
    return low + Math.floor(((this.#state >>> 0) / 2 ** 32) * (high - low + 1));
  }

  #pick<T>(choices: readonly T[]): T {
    const choice = choices[this.#draw(0, choices.length - 1)];
    if (choice === undefined) throw new Error("There is nothing to pick from");
    return choice;
  }

  /** A new input or weight. One element would count as a constant, so that is always an input. */
  #leaf(dims: number[], among = elementCount(dims) > 1 && this.#draw(0, 3) ? this.weights : this.feeds): Value {
    const name = `leaf${this.#names++}`;
    among[name] = randomFloats(dims, this.#draw(1, 1e6), 0.8);
    return { name, dims };
  }

  #constant(tensor: TestTensor): Value {
    const name = `constant${this.#names++}`;
    this.#constants[name] = tensor;
    return { name, dims: [...tensor.dims] };
  }

  #ints = (...values: number[]) => this.#constant(int64s(values));

  #add(op: string, inputs: Value[], dims: number[], attributes?: NodeSpec["attributes"]): Value {
    const name = `value${this.#names++}`;
    this.nodes.push(
      node(
        op,
        inputs.map((input) => input.name),
        name,
        attributes,
      ),
    );
    return { name, dims };
  }

  /** An earlier value that broadcasts to these dimensions, or a new one. */
  #partner(dims: number[]): Value {
    const fits = (other: Value) =>
      other.dims.length <= dims.length &&
      other.dims.every((dim, i) => dim === 1 || dim === dims.at(i - other.dims.length));
    const earlier = this.#values.filter(fits);
    if (earlier.length > 0 && this.#draw(0, 2)) return this.#pick(earlier);
    return this.#leaf(dims.slice(this.#draw(0, dims.length - 1)).map((dim) => (this.#draw(0, 3) ? dim : 1)));
  }

  /** Picks an axis, and gives its size and a way to change that. */
  #axis({ dims }: Value) {
    const axis = this.#draw(0, dims.length - 1);
    return { axis, size: dims[axis] ?? 1, resized: (size: number) => dims.map((dim, i) => (i === axis ? size : dim)) };
  }

  /** Each adds to the graph, or gives nothing if it does not suit the value. */
  readonly #steps: ((x: Value) => Value | undefined)[] = [
    (x) =>
      this.#add(
        this.#pick(["Relu", "Tanh", "Sigmoid", "Neg", "Sin", "Erf", "Softplus", "HardSwish", "Elu", "Identity"]),
        [x],
        x.dims,
      ),
    (x) => this.#add("Mul", [x, this.#add("Sigmoid", [x], x.dims)], x.dims),
    (x) => this.#add(this.#pick(["Add", "Sub", "Mul"]), [x, this.#partner(x.dims)], x.dims),
    (x) => this.#add(this.#pick(["Add", "Sub", "Mul", "Max"]), [this.#partner(x.dims), x], x.dims),
    (x) =>
      this.#add(this.#pick(["Add", "Mul", "Div"]), [x, this.#constant(floats([this.#pick([1, -1, 1.5])], []))], x.dims),
    (x) => this.#add(this.#pick(["Softmax", "LogSoftmax"]), [x], x.dims, { axis: this.#axis(x).axis }),
    (x) =>
      this.#add("LayerNormalization", [x, this.#leaf(x.dims.slice(-1)), this.#leaf(x.dims.slice(-1))], x.dims, {
        epsilon: 0.3,
      }),
    (x) => {
      const columns = this.#draw(1, 6);
      const product = this.#add(
        "MatMul",
        [x, this.#leaf([...x.dims.slice(-1), columns])],
        [...x.dims.slice(0, -1), columns],
      );
      return this.#draw(0, 1) ? product : this.#add("Add", [product, this.#partner(product.dims)], product.dims);
    },
    (x) => {
      const rank = x.dims.length;
      if (rank < 2) return undefined;
      const perm = [...x.dims.keys()].map((axis) => (axis < rank - 2 ? axis : 2 * rank - 3 - axis));
      const transposed = this.#add("Transpose", [this.#add("Tanh", [x], x.dims)], [], { perm });
      return this.#add("MatMul", [x, transposed], [...x.dims.slice(0, -1), ...x.dims.slice(-2, -1)]);
    },
    (x) => {
      const left = [...x.dims.keys()];
      const perm = x.dims.flatMap(() => left.splice(this.#draw(0, left.length - 1), 1));
      return this.#add(
        "Transpose",
        [x],
        perm.map((axis) => x.dims[axis] ?? 1),
        { perm },
      );
    },
    (x) => {
      const cut = this.#draw(0, x.dims.length);
      const dims = this.#draw(0, 1)
        ? [elementCount(x.dims.slice(0, cut)), elementCount(x.dims.slice(cut))]
        : [...x.dims.slice(cut), ...x.dims.slice(0, cut)];
      return Math.max(...dims) > 24 ? undefined : this.#add("Reshape", [x, this.#ints(...dims)], dims);
    },
    (x) => {
      const dims = x.dims.length < 4 ? [this.#draw(1, 3), ...x.dims] : x.dims.map((dim) => Math.max(dim, 2));
      return this.#add("Expand", [x, this.#ints(...dims)], dims);
    },
    (x) => {
      const { axis, size, resized } = this.#axis(x);
      const [start, step] = [this.#draw(0, size - 1), this.#pick([1, 1, 2, -1])];
      const bounds = [start, step > 0 ? size : -size - 1, axis, step].map((each) => this.#ints(each));
      return this.#add("Slice", [x, ...bounds], resized(step > 0 ? Math.ceil((size - start) / step) : start + 1));
    },
    (x) => {
      const { axis, size, resized } = this.#axis(x);
      const twin = this.#pick(this.#values.filter(({ dims }) => dims.join() === x.dims.join()));
      return size > 6 ? undefined : this.#add("Concat", [x, twin], resized(2 * size), { axis });
    },
    (x) => {
      const { axis, size, resized } = this.#axis(x);
      const indices = Array.from({ length: this.#draw(1, 4) }, () => this.#draw(-size, size - 1));
      return this.#add("Gather", [x, this.#ints(...indices)], resized(indices.length), { axis });
    },
    (x) => {
      const { axis, resized } = this.#axis(x);
      return this.#add(this.#pick(["ReduceMean", "ReduceMax"]), [x], resized(1), { axes: [axis] });
    },
    (x) => {
      const [batch = 1, channels = 1, ...extent] = x.dims;
      if (extent.length === 0) return undefined;
      const [kernel, group] = [this.#pick([1, 3]), this.#pick([1, channels])];
      const filters = group * this.#draw(1, group === 1 ? 4 : 1);
      const filter = this.#leaf([filters, channels / group, ...extent.map(() => kernel)]);
      const pads = [...extent, ...extent].map(() => (kernel - 1) / 2);
      const y = this.#add("Conv", [x, filter, this.#leaf([filters])], [batch, filters, ...extent], { group, pads });
      return this.#add(this.#pick(["Relu", "Tanh"]), [y], y.dims);
    },
    (x) => {
      const extent = x.dims.slice(2);
      if (extent.length === 0) return undefined;
      const window = { kernel_shape: extent.map(() => 3), pads: [...extent, ...extent].map(() => 1) };
      return this.#add(this.#pick(["MaxPool", "AveragePool"]), [x], x.dims, window);
    },
  ];
}
