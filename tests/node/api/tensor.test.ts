import { runInNewContext } from "node:vm";

import { Tensor as OrtTensor } from "onnxruntime-web";
import { type Tensor, tensor } from "ontrain";
import { describe, expect, test } from "vitest";

import { expectFailure, mlpData, open } from "./support.js";

describe("tensor", () => {
  test("takes its type from the array, and shares it", () => {
    const data = new Int32Array([1, 2, 3]);
    expect(tensor(data)).toEqual({ type: "int32", data, dims: [3] });
    expect(tensor(data).data).toBe(data);
    expect(tensor([1, 2], [2, 1])).toEqual({ type: "float32", data: Float32Array.of(1, 2), dims: [2, 1] });
    expect(tensor([5], []).dims).toEqual([]);
  });

  test("converts to the type that is asked for", () => {
    expect(tensor([3, -100], [2], "int64").data).toEqual(BigInt64Array.of(3n, -100n));
    expect(tensor(Uint8Array.of(255), [1], "float32").data).toEqual(Float32Array.of(255));
    expect(tensor([0, 2], [2], "bool").data).toEqual(Uint8Array.of(0, 1));
    expect(tensor(Uint8ClampedArray.of(7))).toEqual({ type: "uint8", data: Uint8Array.of(7), dims: [1] });
  });

  test("takes the shape of nested arrays", () => {
    const data = Float32Array.of(1, 2, 3, 4, 5, 6);
    expect(tensor([[[1, 2, 3]], [[4, 5, 6]]])).toEqual({ type: "float32", data, dims: [2, 1, 3] });
    expect(tensor([data.subarray(0, 3), data.subarray(3)])).toEqual({ type: "float32", data, dims: [2, 3] });
    expect(tensor([[1n], [2n]])).toEqual({ type: "int64", data: BigInt64Array.of(1n, 2n), dims: [2, 1] });
    expect(tensor([Uint8Array.of(1, 2)], [2], "int32")).toEqual({
      type: "int32",
      data: Int32Array.of(1, 2),
      dims: [2],
    });
    expect(tensor([[], []]).dims).toEqual([2, 0]);
  });

  test.each([
    [() => tensor([1, 2, 3], [2, 2]), /\[2, 2\].*4 elements.*has 3/],
    [() => tensor([1.5], [1], "int64"), /data\[0\].*int64.*1\.5/],
    [() => tensor([2 ** 63], [1], "int64"), /data\[0\].*int64/],
    [() => tensor([0, 256], [2], "uint8"), /data\[1\].*uint8.*256/],
    [
      () =>
        tensor([
          [[1], [2]],
          [[3], [4, 5]],
        ]),
      /data\[1\]\[1\] has 2 elements.* has 1/,
    ],
    [() => tensor([[1], 2] as never), /data\[1\] must be an array.* 2/],
    [() => tensor([1, [2]] as never), /data\[1\].*an Array/],
    [() => tensor([[1], [1.5]], undefined, "int32"), /data\[1\]\[0\].*int32.*1\.5/],
    [() => tensor([[1], [2]], [3]), /call for 3 elements/],
    [() => tensor(((list: never[]) => (list.push(list as never), list))([])), /an Array/],
    [() => tensor([1], [-1]), /dims.*-1/],
    [() => tensor([1], [1], "float16" as never), /type.*float16/],
  ])("refuses what it would have to change: %s", (make, message) => {
    expect(make).toThrow(message);
  });
});

describe("feeds", () => {
  const { input, labels } = mlpData(4) as { input: Tensor; labels: Tensor };
  const values = Array.from(labels.data, Number);
  const offset = new Float32Array(100).fill(NaN).subarray(3, 83);
  offset.set(input.data as Float32Array);

  test.each<[string, unknown, unknown]>([
    ["int32 labels", input, tensor(Int32Array.from(values))],
    ["labels in a Buffer", input, { type: "uint8", data: Buffer.from(values), dims: [4] }],
    ["uint16 labels", input, new OrtTensor("uint16", values, [4])],
    ["a tensor of onnxruntime-web", new OrtTensor("float32", input.data as Float32Array, input.dims), labels],
    ["a view into a larger buffer", tensor(offset, input.dims), labels],
    ["another realm's array", { ...input, data: runInNewContext("Float32Array.from(a)", { a: input.data }) }, labels],
  ])("may be %s", async (_, otherInput, otherLabels) => {
    const session = await open();
    const { loss } = await session.evalStep({ labels: otherLabels as Tensor, input: otherInput as Tensor });
    expect(loss).toBe((await session.evalStep({ input, labels })).loss);
  });

  test.each<[unknown, RegExp]>([
    [{ input: input.data, labels }, /feeds\["input"\] must be a tensor.*Float32Array/],
    [{ input, labels: { ...labels, data: Int32Array.from(values) } }, /"labels"\]\.data.*BigInt64Array/],
    [{ input: { ...input, dims: [5, 20] }, labels }, /"input".*100 elements/],
    [Promise.resolve({ input, labels }), /await/],
    [undefined, /feeds must be an object/],
  ])("are refused when malformed (%#)", async (feeds, message) => {
    await expectFailure((await open()).step(feeds as never), "INVALID_ARGUMENT", message);
  });
});
