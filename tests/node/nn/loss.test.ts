import { tensor } from "ontrain";
import * as nn from "ontrain/nn";
import { expect, test } from "vitest";
import { buildModel, readModel, writeModel } from "../support/index.js";
import { expectRefusal, open } from "./support.js";

type Compute = Parameters<typeof nn.loss<"left" | "right" | "chosen" | "labels", "logits" | "hidden" | "unused">>[0];

function traced(compute: Compute) {
  const { graph } = readModel(nn.loss(compute).graph);
  const decode = (bytes: Uint8Array) => new TextDecoder().decode(bytes);
  const calls = graph.node
    .filter(({ opType, domain }) => opType === "Model" && domain === "ontrain")
    .map(({ input, output, attribute }) => ({
      fed: input,
      results: output.length,
      ...Object.fromEntries(
        attribute.map(({ name, strings, s, i }) => [
          name,
          name === "part" ? decode(s) : name === "reference" ? i : strings.map(decode),
        ]),
      ),
    }));
  return { graph, calls, inputs: graph.input.map(({ name }) => name) };
}

test("a loss is a plain object, and the same each time", () => {
  const compute: Compute = (feeds, model) => model(feeds).logits.mean();
  const weighted = nn.loss(compute, { weight: 0.5 });
  expect(structuredClone(weighted)).toStrictEqual({ type: "expression", graph: nn.loss(compute).graph, weight: 0.5 });
  expect(Object.keys(nn.loss(compute))).toEqual(["type", "graph"]);
});

test("each call of the model is one node, and the feeds that are read are the inputs", () => {
  const { graph, calls, inputs } = traced((feeds, model) => {
    const [a, b] = [model({ input: feeds.left }), model({ input: feeds.right }, { reference: true })];
    a.unused.add(feeds.chosen);
    model(feeds).logits.exp();
    return a.logits.sub(b.logits).add(a.hidden).sub(feeds.labels).mean();
  });
  expect(inputs).toEqual(["left", "right", "labels"]);
  expect(graph.input.map(({ type }) => type)).toEqual([undefined, undefined, undefined]);
  expect(calls).toEqual([
    { fed: ["left"], results: 2, inputs: ["input"], outputs: ["logits", "hidden"] },
    { fed: ["right"], results: 1, inputs: ["input"], outputs: ["logits"], reference: 1n },
  ]);
  const steps = graph.node.filter(({ opType }) => opType !== "Cast").map(({ name }) => name);
  expect(steps).toEqual(["model_1", "model_2", "sub_1", "add_1", "sub_2", "mean_1"]);
  expect(graph.output.map(({ name }) => name)).toEqual(graph.node.at(-1)!.output);
});

test("nested feeds are given whole, and read by member", () => {
  const { graph, calls, inputs } = traced((feeds, model) => {
    expect(feeds.chosen.labels).toBe((feeds as nn.LossFeeds)["chosen.labels"]);
    return model(feeds.chosen).logits.mul(feeds.chosen.labels!).add(model(feeds).logits.detach()).sum();
  });
  expect(inputs).toEqual(["chosen.labels"]);
  expect(calls).toEqual(["chosen", ""].map((part) => ({ fed: [], results: 1, part, outputs: ["logits"] })));
  expect(graph.node).toContainEqual(expect.objectContaining({ opType: "Detach", domain: "ontrain" }));
});

test("feeds of any type count as floats, indices or conditions, as each place needs", async () => {
  const { graph } = nn.loss<"x" | "labels" | "mask", "logits">(({ x, labels, mask }, model) =>
    model({ x }).logits.takeAlong(labels).where(mask, 0).add(labels.mul(0.25)).sum(),
  );
  // Here the model is the identity, and the expression an ordinary graph.
  const model = readModel(graph);
  Object.assign(
    model.graph.node.find(({ opType }) => opType === "Model")!,
    { opType: "Identity", domain: "", attribute: [] },
  );
  const inputs = { x: [2, 2], labels: { type: "int32" as const, dims: [2, 1] }, mask: [2, 1] };
  model.graph.input = readModel(buildModel({ inputs, outputs: {}, nodes: [] })).graph.input;
  const feeds = {
    x: tensor([1, 2, 4, 8], [2, 2]),
    labels: tensor([1, 1], [2, 1], "int32"),
    mask: tensor([0, 1], [2, 1]),
  };
  const results = await (await open(writeModel(model))).predict(feeds);
  expect(Object.values(results)).toEqual([tensor([8.5], [])]);
});

test("a long chain does not overflow the stack", () => {
  const { graph } = nn.loss<never, "logits">((feeds, model) => {
    let value = model(feeds).logits;
    for (let step = 0; step < 12_000; step++) value = value.tanh();
    return value;
  });
  expect(Buffer.from(graph).includes("tanh_12000")).toBe(true);
});

let earlier: { feed: nn.Feed; output: nn.Value };
traced((feeds, model) => (earlier = { feed: feeds.left, output: model(feeds).logits }).output);

test.each<[string, (feeds: any, model: any) => any, RegExp]>([
  ["an operator", (feeds) => feeds.left + feeds.right, /a\.add\(b\) for a \+ b/],
  ["a comparison", (feeds) => feeds.left > 0, /a\.less\(b\)/],
  ["an async function", async (feeds) => (await feeds.left) + 1, /cannot be async/],
  ["a number", () => 1, /must be a value.*but it is 1/],
  ["no result", () => {}, /must be a value.*but it is undefined/],
  ["all the outputs", (feeds, model) => model(feeds), /as in model\(feeds\)\.logits/],
  ["no call", (feeds) => feeds.left.mean(), /does not depend on the model/],
  ["another trace's feed", (feeds, model) => model(feeds).logits.add(earlier.feed), /another loss/],
  ["another trace's part", (_, model) => model(earlier.feed).logits, /another loss/],
  ["another trace's output", () => earlier.output.mean(), /another loss/],
  ["an unnamed input", (feeds, model) => model(feeds.left.mul(2)).logits, /model\(\{ input: value \}\)/],
  ["a tensor as a part", (feeds, model) => model(feeds.left).logits.sub(feeds.left), /input: feeds\.left/],
  ["spread feeds", (feeds, model) => model({ ...feeds }).logits, /Read each by its name/],
  ["a missing operand", (feeds) => feeds.left.add(), /operand of add must be .* undefined/],
  ["a misspelt option", (feeds) => feeds.left.sum(1, { keepdims: true }), /keepdims is not an option/],
  ["a ragged array", (feeds) => feeds.left.add([[1, 2], [3]]), /add\[1\] has 1 elements/],
])("%s is refused", (_, compute, message) => {
  expectRefusal(() => nn.loss(compute), message);
});
