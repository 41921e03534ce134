// Long sequences. tests/node/parity-architectures.test.ts compares exported LSTMs and GRUs with PyTorch.
import * as nn from "ontrain/nn";
import { describe, expect, test } from "vitest";

import { expectSameBitsOnAnyThreads, open } from "./api/support.js";
import { int64s, randomFloats } from "./support/index.js";

const batch = (steps: number) => ({ input: randomFloats([11, steps, 3]), labels: int64s(new Uint8Array(11).fill(1)) });

describe.each(Object.entries({ lstm: nn.lstm, gru: nn.gru }))("%s", (_, recurrent) => {
  const layers = [
    nn.bidirectional({ layer: recurrent({ units: 30, returnSequences: true }) }),
    recurrent({ units: 5 }),
  ];
  const options = { model: nn.sequential([null, 3], layers), loss: "crossEntropy", seed: 1 } as const;

  test("a longer sequence takes no more instructions", async () => {
    const session = await open(options);
    expect(await session.profile(batch(500))).toHaveLength((await session.profile(batch(5))).length);
  });

  test("any number of threads gives the same bits", async () => {
    await expectSameBitsOnAnyThreads(options, batch(40));
  });
});
