import { OntrainError, tensor } from "ontrain";
import { type Label, rows } from "ontrain/data";
import * as nn from "ontrain/nn";
import { expect, test } from "vitest";
import { openWarning } from "../api/support.js";
import { wholeBatch } from "./support.js";

const labelled = (labels: unknown[], classes?: string[]) =>
  rows(
    labels.map((y) => ({ x: 1, y })),
    { features: ["x"], label: "y", classes },
  );

test("columns become features in the order given, also from strings", async () => {
  const records = [
    { a: 1, b: " 2.5", c: true, kind: "pear" },
    { a: 3, b: "-4e1", c: false, kind: "apple" },
  ];
  const dataset = rows(records, { features: ["b", "a", "c"], label: "kind" });
  expect(dataset.classes).toEqual(["apple", "pear"]);
  expect(await wholeBatch(dataset)).toEqual({
    input: tensor([
      [2.5, 1, 1],
      [-40, 3, 0],
    ]),
    labels: tensor([1n, 0n]),
  });
});

test("one column may hold each example whole", async () => {
  const motion = [
    [1, 2],
    [3, 4],
  ];
  expect(await wholeBatch(rows([{ motion }], { features: "motion", input: "x" }))).toEqual({ x: tensor([motion]) });
});

test.each<[Label[], string[] | undefined, unknown, string[] | undefined]>([
  [["b", "a"], ["b", "c", "a"], tensor([0n, 2n]), ["b", "c", "a"]],
  [[true, false], undefined, tensor([1n, 0n]), ["false", "true"]],
  [["1", "0"], undefined, tensor([1n, 0n]), ["0", "1"]],
  [[2, 0], undefined, tensor([2n, 0n]), undefined],
  [[2, 0.5], undefined, tensor([2, 0.5]), undefined],
  [
    [
      [1, 0],
      [1, 1],
    ],
    ["a", "b"],
    tensor([
      [1, 0],
      [1, 1],
    ]),
    ["a", "b"],
  ],
])("the labels %j", async (labels, given, expected, classes) => {
  const dataset = labelled(labels, given);
  expect([(await wholeBatch(dataset)).labels, dataset.classes, dataset.warnings]).toEqual([expected, classes, []]);
});

test("doubtful labels are a warning, unless they are listed", () => {
  const twins = ["Cat", "cat ", "dog", "hot dog", "hotdog"];
  expect(labelled(twins).warnings).toEqual([expect.stringContaining('"Cat" and "cat "; "hot dog" and "hotdog"')]);
  expect(labelled(twins, twins).warnings).toEqual([]);
  expect(labelled(["3.5", "17"]).warnings).toEqual([expect.stringContaining("numbers in strings")]);
});

test("a table trains, and held-out rows may lack a class", async () => {
  const features = Array.from({ length: 20 }, (_, index) => `x${index}`);
  const records = ["a", "b", "c", "d", "e"].map((label, row) => ({
    label,
    ...Object.fromEntries(features.map((name, at) => [name, Number(at === row)])),
  }));
  const { session, warnings } = await openWarning({ optimizer: { type: "adam", learningRate: 0.05 } });
  await session.fit(rows(records, { features, label: "label" }), { epochs: 40 });
  expect((await session.evaluate(rows(records.slice(3), { features, label: "label" }))).accuracy).toBe(1);
  expect(warnings).toEqual([]);
});

test("the fingerprint follows features, labels and names", () => {
  const print = (x: number, y: string) => rows([{ x, y }], { features: ["x"], label: "y" }).fingerprint;
  expect(print(1, "a")).toBe(print(1, "a"));
  expect(new Set([print(1, "a"), print(2, "a"), print(1, "b")]).size).toBe(3);
});

test.each<[() => unknown, RegExp]>([
  [() => rows([{ x: 1 }, { y: 1 }], { features: ["x"] }), /records\[1\]\.x is missing\. Its columns are "y"/],
  [() => rows([{ x: " " }], { features: ["x"] }), /records\[0\]\.x is missing\. Fill it in/],
  [() => rows([{ x: "red" }], { features: ["x"] }), /records\[0\]\.x must be a finite number.*"red"/],
  [() => rows([{ x: [1] }], { features: ["x"] }), /records\[0\]\.x must be a finite number/],
  [() => rows([{ x: [1] }, { x: [1, 2] }], { features: "x" }), /records\[1\]\.x has the shape \[2\]/],
  [() => rows([{ x: [NaN] }], { features: "x" }), /records\[0\]\.x holds a number that is not finite/],
  [() => rows([{ x: 1 }], { features: [] }), /features is empty/],
  [() => rows([{ x: 1 }], { features: ["x"], label: "x" }), /among options\.features/],
  [() => labelled(["a", null]), /records\[1\]\.y is missing/],
  [() => labelled(["a", 1]), /records\[1\]\.y must be the name of a class/],
  [() => labelled([1, NaN]), /records\[1\]\.y must be a finite number/],
  [() => labelled(["a", "c"], ["a", "b"]), /records\[1\]\.y must be one of options\.classes/],
  [() => labelled([2], ["a", "b"]), /records\[0\]\.y must be the number of one of/],
  [() => labelled([[1]], ["a", "b"]), /a number for each of the 2/],
  [() => labelled(["a"], ["a", "a"]), /"a" twice/],
])("bad input %# is refused", (make, message) => {
  expect(make).toThrow(message);
  expect(make).toThrow(OntrainError);
});

test("whole numbers in strings are classes in their own order", () => {
  expect(labelled(["10", "b", "2", "0", "a", "1"]).classes).toEqual(["0", "1", "2", "10", "a", "b"]);
});

test("values that have become names are a warning, and so is a loss for values on them", async () => {
  expect(labelled(["250000", "99000", "1200000", "NA"]).warnings).toEqual([expect.stringContaining('but not "NA"')]);
  expect(labelled(["10,5", "3,25"]).warnings).toEqual([expect.stringContaining("numbers in strings")]);
  const { session, warnings } = await openWarning({ model: nn.sequential([1], [nn.dense({ units: 1 })]), loss: "mse" });
  await session.fit(labelled(["low", "middle", "high"]));
  expect(warnings).toEqual([expect.stringContaining("but the loss takes values")]);
});

test("numbers for classes that are named by other numbers are a warning", async () => {
  const { session, warnings } = await openWarning({ model: nn.sequential([1], [nn.dense({ units: 3 })]) });
  await session.fit(labelled(["1", "2", "3"]));
  expect(warnings).toEqual([]);
  await session.evaluate(labelled([1, 2]));
  expect(warnings).toEqual([expect.stringContaining("taken for positions")]);
});

test("ids are fed as integers", async () => {
  const ids = (cell: number[]) => rows([{ cell }], { features: "cell", type: "int64" });
  expect(await wholeBatch(ids([3, 0]))).toEqual({ input: tensor([[3n, 0n]]) });
  expect(() => ids([0.5])).toThrow(/records\[0\] must be a whole number/);
});

test("an export keeps the names of the data's classes, if they are all of the model's", async () => {
  const namesAfterExport = async (units: number) => {
    const { session } = await openWarning({ model: nn.sequential([1], [nn.dense({ units })]) });
    await session.fit(labelled(["c", "a", "b"]));
    return (await openWarning({ model: await session.exportModelForInferencing() })).session.description.classes;
  };
  expect(await namesAfterExport(3)).toEqual(["a", "b", "c"]);
  expect(await namesAfterExport(5)).toBeUndefined();
});
