// Times rounds of training at 3 and at 30 nodes. The nodes make one step each, so this is the cost of the federation.
import { readFileSync } from "node:fs";
import { tensor, TrainingSession } from "ontrain";
import * as nn from "ontrain/nn";
import { expect, test } from "vitest";
import { startNode } from "./support/nodes.js";
import { FleetProxy } from "./support/proxy.js";
import { useFlower } from "./support/server.js";

const ROUNDS = 7;
const flower = useFlower();
const model = nn.sequential([784], [nn.dense({ units: 64, activation: "relu" }), nn.dense({ units: 10 })]);

/** On Linux, in ticks of a hundredth of a second. */
function processorSeconds(pid: number): number {
  const [user, system] = readFileSync(`/proc/${pid}/stat`, "utf8").split(") ")[1]!.split(" ").slice(11);
  return (Number(user) + Number(system)) / 100;
}

test.for([3, 30])("a round at %i nodes", async (nodes, { annotate }) => {
  const proxy = new FleetProxy(() => flower.link.url);
  const url = await proxy.listen();
  const sessions = await Promise.all(
    Array.from({ length: nodes }, () => TrainingSession.create({ model, loss: "crossEntropy" })),
  );
  const arrays = await sessions[0]!.getWeights();
  for (const [index, session] of sessions.entries()) {
    const input = tensor(Float32Array.from({ length: 32 * 784 }, Math.random), [32, 784]);
    startNode({
      url,
      session,
      data: { input, labels: tensor(Int32Array.from({ length: 32 }, (_, row) => (row * index) % 10)) },
    });
  }
  await flower.send(nodes);

  const [calls, spent] = [proxy.exchanges.length, processorSeconds(flower.link.pid!)];
  const { exchanges } = await flower.run({ strategy: "FedAvg", nodes, arrays, rounds: ROUNDS, withArrays: false });
  expect(exchanges.flatMap(({ replies }) => replies.filter(({ metrics }) => metrics))).toHaveLength(nodes * ROUNDS);
  const seconds = exchanges
    .map((each) => each.seconds)
    .toSorted((a, b) => a - b)
    .map((value) => value.toFixed(1));
  const each = (total: number) => total / nodes / ROUNDS;
  await annotate(
    `Median ${seconds[ROUNDS >> 1]} s, from ${seconds[0]} to ${seconds.at(-1)} in ${ROUNDS} rounds. For each node and round: ` +
      `${each(proxy.exchanges.length - calls).toFixed(1)} calls, and ${each(processorSeconds(flower.link.pid!) - spent).toFixed(3)} s of the SuperLink's processor time.`,
  );
});
