// Each method of a value against numbers worked out here.
import { tensor } from "ontrain";
import * as nn from "ontrain/nn";
import { expect, test } from "vitest";
import { expectClose } from "../support/index.js";
import { expectRefusal, open } from "./support.js";
import { valueCases, valueFeeds, valueModel } from "./value-cases.js";

test("values have the shapes and elements that they should", async () => {
  const results = await (await open(valueModel)).predict(valueFeeds);
  for (const [label, [value, data, dims = [2, 3]]] of Object.entries(valueCases)) {
    expectClose(results[label], { data, dims }, { label, relative: 1e-6 });
    expect(
      value.shape?.map((size, axis) => size ?? dims[axis]),
      label,
    ).toEqual(dims);
  }
});

test("op gives several outputs, takes a domain, and raises the opset where it must", async () => {
  const x = nn.input("x", [3]);
  const [top, places] = nn.op("TopK", [x, [1]], {}, { outputs: 2 });
  const quick = nn.op("com.microsoft.QuickGelu", [x], { alpha: 1 });
  const session = await open(nn.model({ top: top!, places: places!.cast("int64"), quick, swish: nn.op("Swish", [x]) }));
  const results = await session.predict({ x: tensor([1, 3, 2], [1, 3]) });
  expect([results.top!.data, results.places!.data]).toEqual([Float32Array.of(3), BigInt64Array.of(1n)]);
  const silu = [1, 3, 2].map((value) => value / (1 + Math.exp(-value)));
  expectClose(results.quick, silu);
  expectClose(results.swish, silu);
});

test("a constant is copied", () => {
  const data = Float32Array.of(1, 2, 3);
  const y = nn.input("x", [3]).add(data);
  const before = nn.model({ y });
  data.fill(0);
  expect(nn.model({ y })).toEqual(before);
});

const x = nn.input("x", [2, 3]);

test.each<[() => unknown, RegExp]>([
  [() => x.add([1, 2]), /^add: the shapes \[batch, 2, 3\] and \[2\] do not broadcast/],
  [() => x.matmul(x), /^matmul: the shapes \[batch, 2, 3\] and \[batch, 2, 3\] cannot/],
  [() => x.sum(3), /^sum: the shape \[batch, 2, 3\] has no axis 3/],
  [() => x.mean([1, -2]), /name one axis twice/],
  [() => x.reshape([0, 4]), /cannot become \[0, 4\]/],
  [() => x.reshape([-1, -1]), /only one size/],
  [() => x.transpose([1, 0]), /must list each axis of \[batch, 2, 3\]/],
  [() => x.squeeze(1), /not of size 1/],
  [() => x.takeAlong([0]), /need as many axes/],
  [() => x.gather([0.5]), /int64 can hold/],
  [() => x.clamp(1, 0), /above its max/],
  [() => x.mul(NaN), /operand of mul .* NaN/],
  [() => nn.concat([x, x.sum(1)]), /must agree on all axes but -1/],
  [() => nn.op("Sin", x as never), /Sin's inputs must be an array/],
  [() => nn.op("Elu", [x], { alpha: {} as never }), /attributes\["alpha"\] must be/],
])("%s is refused", expectRefusal);
