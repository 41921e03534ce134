// The benchmark's networks, written once for any library. Their weights have the names that PyTorch gives them in
// tests/bench/scripts/models.py.

export type Network = "mlp" | "cnn" | "resnet" | "mobilenet" | "encoder" | "lora" | "lstm";

/** What a network needs of a library whose tensors are T. Images are channels-first. */
export interface Operators<T> {
  shape(x: T): number[];
  constant(values: Float32Array<ArrayBuffer>, shape: number[]): T;
  add(a: T, b: T | number): T;
  subtract(a: T, b: T): T;
  multiply(a: T, b: T | number): T;
  inverseRoot(x: T): T;
  /** Keeps the axes. */
  mean(x: T, axes: number[]): T;
  reshape(x: T, shape: number[]): T;
  transpose(x: T, axes: number[]): T;
  /** In two, along the last axis. */
  halves(x: T): T[];
  join(parts: T[]): T;
  matMul(a: T, b: T, transposeB: boolean): T;
  /** x [rows, in] times the transpose of weight [out, in]. */
  linear(x: T, weight: T, bias: T | undefined, relu: boolean): T;
  rows(table: T, indices: T): T;
  /** Row `index` of axis 1, which is dropped. */
  column(x: T, index: number): T;
  activation(name: "relu" | "relu6" | "gelu" | "silu" | "sigmoid" | "tanh" | "softmax", x: T): T;
  /** Padded to keep the size, before the stride. */
  conv(x: T, filter: T, stride: number, groups: number): T;
  maxPool(x: T, size: number, stride: number, padding: number): T;
}

export interface Weight {
  shape: number[];
  values: Float32Array<ArrayBuffer>;
  trainable: boolean;
}

/** jax-js and TensorFlow.js have no gradient for a lookup, so the encoder's largest table stays frozen. */
export const trains = (name: string, { trainable }: Weight): boolean => trainable && !name.includes("word_embeddings");

const table = (rows: number, columns: number, value: (row: number, column: number) => number) =>
  Float32Array.from({ length: rows * columns }, (_, index) => value(Math.floor(index / columns), index % columns));

/** The logits, with a row for each example, or for each token. */
export function logitsOf<T>(
  network: Network,
  op: Operators<T>,
  get: (name: string, shape: number[]) => T,
  input: T,
): T {
  const weight = (name: string, ...shape: number[]) => get(`${name}.weight`, shape);
  const bias = (name: string, size: number) => get(`${name}.bias`, [size]);
  const widthOf = (x: T) => op.shape(x)[1]!;
  const linear = (name: string, x: T, size: number, relu = false) =>
    op.linear(x, weight(name, size, widthOf(x)), network === "lora" ? undefined : bias(name, size), relu);
  const relu = (x: T) => op.activation("relu", x);
  const perChannel = (vector: T) => op.reshape(vector, [-1, 1, 1]);
  const flatten = (x: T) => op.reshape(x, [op.shape(x)[0]!, -1]);
  const scaled = (x: T, axes: number[], epsilon: number) =>
    op.multiply(x, op.inverseRoot(op.add(op.mean(op.multiply(x, x), axes), epsilon)));
  const normalised = (x: T, axes: number[], epsilon: number) => scaled(op.subtract(x, op.mean(x, axes)), axes, epsilon);

  function convNorm(conv: string, norm: string, x: T, channels: number, side: number, stride = 1, groups = 1): T {
    const y = op.conv(x, weight(conv, channels, widthOf(x) / groups, side, side), stride, groups);
    const [scale, shift] = [perChannel(weight(norm, channels)), perChannel(bias(norm, channels))];
    return op.add(op.multiply(normalised(y, [0, 2, 3], 1e-5), scale), shift);
  }

  function cnn(): T {
    function layer(name: string, x: T, channels: number): T {
      const y = op.conv(x, weight(name, channels, widthOf(x), 3, 3), 1, 1);
      return op.maxPool(relu(op.add(y, perChannel(bias(name, channels)))), 2, 2, 0);
    }
    return linear("9", linear("7", flatten(layer("3", layer("0", input, 32), 64)), 128, true), 10);
  }

  function resnet(): T {
    let x = op.maxPool(relu(convNorm("conv1", "bn1", input, 64, 7, 2)), 3, 2, 1);
    for (let block = 0; block < 8; block++) {
      const [name, channels] = [`layer${1 + (block >> 1)}.${block % 2}`, 64 << (block >> 1)];
      const shrinks = channels !== widthOf(x);
      const y = relu(convNorm(`${name}.conv1`, `${name}.bn1`, x, channels, 3, shrinks ? 2 : 1));
      if (shrinks) x = convNorm(`${name}.downsample.0`, `${name}.downsample.1`, x, channels, 1, 2);
      x = relu(op.add(x, convNorm(`${name}.conv2`, `${name}.bn2`, y, channels, 3)));
    }
    return linear("fc", flatten(op.mean(x, [2, 3])), 10);
  }

  function mobilenet(): T {
    const layer = (name: string, x: T, channels: number, side: number, stride = 1, groups = 1) =>
      op.activation("relu6", convNorm(`${name}.0`, `${name}.1`, x, channels, side, stride, groups));
    const widths = [16, 24, 24, 32, 32, 32, 64, 64, 64, 64, 96, 96, 96, 160, 160, 160, 320];
    let x = layer("features.0", input, 32, 3, 2);
    for (const [block, channels] of widths.entries()) {
      const [name, depthwise] = [`features.${block + 1}.conv`, block === 0 ? 0 : 1];
      let y = depthwise ? layer(`${name}.0`, x, 6 * widthOf(x), 1) : x;
      y = layer(`${name}.${depthwise}`, y, widthOf(y), 3, [1, 3, 6, 13].includes(block) ? 2 : 1, widthOf(y));
      y = convNorm(`${name}.${depthwise + 1}`, `${name}.${depthwise + 2}`, y, channels, 1);
      x = channels === widthOf(x) ? op.add(x, y) : y;
    }
    return linear("classifier.1", flatten(op.mean(layer("features.18", x, 1280, 1), [2, 3])), 10);
  }

  function encoder(): T {
    const [batch, length] = op.shape(input) as [number, number];
    const norm = (name: string, x: T) =>
      op.add(op.multiply(normalised(x, [1], 1e-12), weight(`${name}.LayerNorm`, 384)), bias(`${name}.LayerNorm`, 384));
    // Taking the first rows as a product needs no gradient of a lookup, which not every peer has.
    const firstRows = (name: string, count: number, size: number) => {
      const selector = table(count, size, (row, column) => Number(row === column));
      return op.matMul(op.constant(selector, [count, size]), weight(name, size, 384), false);
    };
    const embeddings = "model.bert.embeddings";
    const places = op.add(
      firstRows(`${embeddings}.position_embeddings`, length, 512),
      firstRows(`${embeddings}.token_type_embeddings`, 1, 2),
    );
    let x = norm(
      embeddings,
      op.reshape(op.add(op.rows(weight(`${embeddings}.word_embeddings`, 30522, 384), input), places), [-1, 384]),
    );
    for (let layer = 0; layer < 6; layer++) {
      const name = `model.bert.encoder.layer.${layer}`;
      const [q, k, v] = ["query", "key", "value"].map((part) =>
        op.transpose(
          op.reshape(linear(`${name}.attention.self.${part}`, x, 384), [batch, length, 12, 32]),
          [0, 2, 1, 3],
        ),
      );
      const shares = op.activation("softmax", op.multiply(op.matMul(q!, k!, true), 32 ** -0.5));
      const mixed = op.reshape(op.transpose(op.matMul(shares, v!, false), [0, 2, 1, 3]), [-1, 384]);
      x = norm(`${name}.attention.output`, op.add(x, linear(`${name}.attention.output.dense`, mixed, 384)));
      const hidden = op.activation("gelu", linear(`${name}.intermediate.dense`, x, 1536));
      x = norm(`${name}.output`, op.add(x, linear(`${name}.output.dense`, hidden, 384)));
    }
    const first = op.column(op.reshape(x, [batch, length, 384]), 0);
    return linear("model.classifier", op.activation("tanh", linear("model.bert.pooler.dense", first, 384)), 10);
  }

  function lora(): T {
    const length = op.shape(input)[1]!;
    const angle = (place: number, feature: number) => place * 10_000 ** (-(feature % 32) / 32);
    const cosines = op.constant(
      table(length, 64, (i, j) => Math.cos(angle(i, j))),
      [length, 64],
    );
    const sines = op.constant(
      table(length, 64, (i, j) => Math.sin(angle(i, j)) * (j < 32 ? -1 : 1)),
      [length, 64],
    );
    // The three query heads that share a key head are stacked along the rows.
    const mask = op.constant(
      table(3 * length, length, (i, j) => (j > i % length ? -1e9 : 0)),
      [3 * length, length],
    );
    const norm = (name: string, x: T) => op.multiply(scaled(x, [1], 1e-5), weight(name, 576));
    const heads = (x: T) => op.transpose(op.reshape(x, [length, -1, 64]), [1, 0, 2]);
    const rotated = (x: T) => op.add(op.multiply(x, cosines), op.multiply(op.join(op.halves(x).reverse()), sines));
    const adapted = (name: string, x: T, size: number) =>
      op.add(
        linear(`${name}.base_layer`, x, size),
        linear(`${name}.lora_B.default`, linear(`${name}.lora_A.default`, x, 8), size),
      );
    let x = op.reshape(op.rows(weight("model.model.embed_tokens", 49152, 576), input), [length, 576]);
    for (let layer = 0; layer < 30; layer++) {
      const name = `model.model.layers.${layer}`;
      let y = norm(`${name}.input_layernorm`, x);
      const q = op.reshape(rotated(heads(adapted(`${name}.self_attn.q_proj`, y, 576))), [3, 3 * length, 64]);
      const k = rotated(heads(linear(`${name}.self_attn.k_proj`, y, 192)));
      const shares = op.activation("softmax", op.add(op.multiply(op.matMul(q, k, true), 64 ** -0.5), mask));
      const mixed = op.reshape(op.matMul(shares, heads(adapted(`${name}.self_attn.v_proj`, y, 192)), false), [
        9,
        length,
        64,
      ]);
      x = op.add(x, linear(`${name}.self_attn.o_proj`, op.reshape(op.transpose(mixed, [1, 0, 2]), [length, 576]), 576));
      y = norm(`${name}.post_attention_layernorm`, x);
      y = op.multiply(
        op.activation("silu", linear(`${name}.mlp.gate_proj`, y, 1536)),
        linear(`${name}.mlp.up_proj`, y, 1536),
      );
      x = op.add(x, linear(`${name}.mlp.down_proj`, y, 576));
    }
    return linear("model.model.embed_tokens", norm("model.model.norm", x), 49152);
  }

  function lstm(): T {
    const [batch, length] = op.shape(input) as [number, number];
    const zeros = op.constant(new Float32Array(batch * 128), [batch, 128]);
    const states = [0, 1].map(() => ({ hidden: zeros, cell: zeros }));
    for (let time = 0; time < length; time++) {
      let x = op.column(input, time);
      for (const [layer, state] of states.entries()) {
        const product = (part: string, y: T) =>
          op.linear(
            y,
            get(`lstm.weight_${part}_l${layer}`, [512, widthOf(y)]),
            get(`lstm.bias_${part}_l${layer}`, [512]),
            false,
          );
        const sums = op
          .halves(op.add(product("ih", x), product("hh", state.hidden)))
          .flatMap((half) => op.halves(half));
        const [i, f, g, o] = sums.map((sum, gate) => op.activation(gate === 2 ? "tanh" : "sigmoid", sum));
        state.cell = op.add(op.multiply(f!, state.cell), op.multiply(i!, g!));
        x = state.hidden = op.multiply(o!, op.activation("tanh", state.cell));
      }
    }
    return linear("out", states[1]!.hidden, 10);
  }

  const mlp = () => linear("2", linear("0", input, 500, true), 10);
  return { mlp, cnn, resnet, mobilenet, encoder, lora, lstm }[network]();
}
