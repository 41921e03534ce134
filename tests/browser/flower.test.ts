// One short run against an unmodified Flower server. tests/federated has the rest.
import { expect, test } from "vitest";
import { feedsOf, inNumpy, linearSession, rowsOf, START } from "../federated/support/linear.js";
import { startNode } from "../federated/support/nodes.js";
import { joinFrom, openSite } from "../federated/support/pages.js";
import { FleetProxy } from "../federated/support/proxy.js";
import { PATIENCE, useFlower } from "../federated/support/server.js";

const flower = useFlower();

test(
  "two Chromium workers, Node and a stock Python node give FedAvg's exact weighted mean",
  { timeout: PATIENCE },
  async () => {
    const nodes = [1, 3, 4, 8].map(rowsOf);
    await flower.addPythonNode(nodes[3]!);
    const { page } = await openSite(new FleetProxy(() => flower.link.url));
    const workers = [
      await joinFrom(page, "worker", { rows: nodes[0] }),
      await joinFrom(page, "worker", { rows: nodes[1] }),
    ];
    const inNode = startNode({ url: flower.link.url, session: await linearSession(), data: feedsOf(nodes[2]!) });

    const { rounds, losses } = await flower.run({
      strategy: "FedAvg",
      nodes: 4,
      arrays: START,
      rounds: 2,
      evaluate: true,
    });

    const expected = await inNumpy({ nodes, rounds: 2 });
    expect(rounds).toMatchObject(expected.map(({ arrays }) => arrays));
    expect(losses).toEqual(expected.map(({ loss }) => expect.closeTo(loss, 4)));
    const events = (examples: number) =>
      [1, 2].flatMap((round) =>
        ["train", "evaluate"].map((kind) => ({
          round,
          kind,
          metrics: { "num-examples": examples, loss: expect.any(Number) },
        })),
      );
    await expect
      .poll(async () => [await workers[0]!(), await workers[1]!(), inNode.rounds], { timeout: 60_000 })
      .toEqual([1, 3, 4].map(events));
    expect(inNode.errors).toEqual([]);
  },
);
