import { TrainingSession } from "ontrain";
import { joinFederation, type NodeStatus, type RoundEvent } from "ontrain/flower";
import * as nn from "ontrain/nn";
import { CLASSES, datasetOf, loadGarments, SIDE } from "../fashion/data.js";
import { Grid } from "../fashion/grid.js";
import testUrl from "../fashion/test.bin?url";
import trainUrl from "../fashion/train.bin?url";
import { backendField, chosenBackend } from "../shared/backend.js";
import { Curve, type Points } from "../shared/curve.js";
import { find } from "../shared/dom.js";
import { count, percent } from "../shared/format.js";
import { act } from "../shared/page.js";
import { claimClasses } from "./share.js";

const STATUS: Record<NodeStatus, string> = {
  offline: "The server cannot be reached. Trying again…",
  waiting: "Waiting for the server…",
  training: "Training on this tab's pictures…",
  evaluating: "Testing the shared model…",
};

const status = find("p", "status");
const toggle = find("button", "toggle");
const curves = {
  train: new Curve("This tab's loss, by round", "--accent", (loss) => loss.toFixed(3)),
  evaluate: new Curve("Shared accuracy, by round", "--good", percent, 1),
};
const points: Record<RoundEvent["kind"], Points> = { train: [], evaluate: [] };
find("div", "charts").append(curves.train.figure, curves.evaluate.figure);
find("button", "another").onclick = ({ detail }) => detail < 2 && open(location.href, "_blank", "noopener");
toggle.after(backendField);

const model = nn.sequential([SIDE, SIDE, 1], [nn.flatten(), nn.dense({ units: 64, activation: "relu" })]);

act(async () => {
  const [classes, all, test] = await Promise.all([claimClasses(), loadGarments(trainUrl), loadGarments(testUrl)]);
  const [own, grid] = [all.filter(({ label }) => classes.includes(label)), new Grid(test)];
  find("h2", "classes").textContent = `This tab: ${classes.join(" and ")}, ${count(own.length, "picture")}`;
  document.title = `${classes.join(" and ")} · ontrain`;

  async function takePart(signal: AbortSignal): Promise<void> {
    await using session = await TrainingSession.create({
      model,
      head: { classes: CLASSES },
      loss: "crossEntropy",
      optimizer: { type: "sgd", learningRate: 0.05 },
      backend: chosenBackend(),
    });
    await joinFederation({
      url: "/",
      session,
      data: datasetOf(own),
      validation: datasetOf(test),
      // A tab that has crashed holds up a round for twice this.
      heartbeat: 40,
      async onRound({ round, kind, metrics: { loss = 0, accuracy } }) {
        points[kind].push([round, accuracy ?? loss]);
        curves[kind].show(points[kind]);
        if (accuracy === undefined) return;
        find("p", "verdict").textContent =
          `After round ${round} it gets ${percent(accuracy)} of 1,000 new pictures right.`;
        await grid.guess(session);
      },
      onStatus: (now) => (status.textContent = STATUS[now]),
      signal,
    });
  }

  async function join(): Promise<void> {
    const leaving = new AbortController();
    [toggle.textContent, backendField.inert] = ["Leave", true];
    toggle.onclick = ({ detail }) => {
      if (detail > 1) return;
      [toggle.disabled, status.textContent] = [true, "Leaving…"];
      leaving.abort();
    };
    await takePart(leaving.signal).finally(() => {
      [toggle.disabled, toggle.textContent, backendField.inert] = [false, "Join", false];
      status.textContent = "This tab has left the federation. You can choose where it computes, and join again.";
      toggle.onclick = ({ detail }) => detail < 2 && act(join);
    });
  }
  await join();
});
