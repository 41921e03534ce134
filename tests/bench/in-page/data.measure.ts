// What `ontrain/data` costs beside the steps themselves. ONTRAIN_QUICK=1 only shows that the measurements run.
import { readFileSync } from "node:fs";
import { join } from "node:path";
import type { Feeds } from "ontrain";
import type { Tokenizer } from "ontrain/data";
import { expect, test } from "vitest";
import { openPage } from "../../browser/support/index.js";
import { importData } from "../../browser/support/pictures.js";
import { routesOf } from "../../browser/support/server.js";
import { preparedData } from "../../models/prepared-data.js";
import { preparedModel } from "../../models/support.js";
import { median } from "../contest.js";
import { modelFolder } from "../prepare.js";

const FORTUNES = process.env.ONTRAIN_FORTUNES ?? "/usr/share/games/fortunes";
const [ROUNDS, TEXTS, PHOTOS] = process.env.ONTRAIN_QUICK ? [1, 48, 16] : [3, 800, 400];

async function open(models: string) {
  const routes = { ...routesOf("/models", models), ...routesOf("/data", await preparedData()) };
  const { page } = await openPage({ routes });
  await importData(page);
  return page;
}

function report(rounds: { ours: number; bare: number }[], target: number): void {
  const each = rounds.map(({ ours, bare }) => `${ours.toFixed(0)} / ${bare.toFixed(0)}`).join(", ");
  const ratio = median(rounds.map(({ ours, bare }) => ours / bare));
  console.log(`ms: ${each}\nmedian ratio: ${ratio.toFixed(3)} (target: at most ${target})`);
}

test("ragged: MiniLM on texts of uneven length, over as many real tokens in full batches", async () => {
  const all = ["computers", "politics", "science", "work"].flatMap((topic) =>
    readFileSync(join(FORTUNES, topic), "utf8").split("\n%\n"),
  );
  const records = Array.from({ length: TEXTS }, (_, at) => ({
    text: all[Math.floor((at * all.length) / TEXTS)]!,
    label: at % 2,
  }));
  const page = await open(await preparedModel("minilm"));
  await page.evaluate(`import("/node_modules/@huggingface/tokenizers/dist/tokenizers.mjs").then(async ({ Tokenizer }) => {
    globalThis.tokenizer = new Tokenizer(await (await fetch("/data/bert.tokenizer")).json(), {});
  })`);
  const rounds = [];
  for (let round = 0; round < ROUNDS; round++) {
    const { real, fed, ...times } = await page.evaluate(async (given) => {
      const { tokenizer } = globalThis as unknown as { tokenizer: Tokenizer };
      // Each has a new session, so the time to tokenize and to compile a plan for each length counts.
      const timed = async (make: () => Parameters<import("ontrain").TrainingSession["fit"]>[0]) => {
        const session = await ontrain.TrainingSession.create({
          model: "/models/model.onnx",
          head: { classes: 2 },
          loss: "crossEntropy",
          onWarning() {},
        });
        const start = performance.now();
        await session.fit(make(), { batchSize: 16 });
        const milliseconds = performance.now() - start;
        await session.release();
        return milliseconds;
      };
      let [real, fed] = [0, 0];
      const ours = await timed(() => {
        const dataset = data.texts(given, { tokenizer, maxLength: 128 });
        real = Array.from(dataset.sizes!).reduce((a, b) => a + b);
        const batch: typeof dataset.batch = (...request) => {
          const feeds = dataset.batch(...request) as Feeds;
          fed += feeds.input_ids!.data.length;
          return feeds;
        };
        return { ...dataset, batch };
      });
      const [rows, length] = [given.length, Math.round(real / given.length)];
      const input_ids = ontrain.tensor(
        new Int32Array(rows * length).map((_, at) => (at * 7919) % 30000),
        [rows, length],
      );
      const full = await timed(() => ({
        input_ids,
        labels: ontrain.tensor(new Int32Array(rows).map((_, at) => at % 2)),
      }));
      return { real, fed, ours, bare: (full * real) / (rows * length) };
    }, records);
    expect(fed).toBeGreaterThanOrEqual(real);
    console.log(
      `${(real / TEXTS).toFixed(1)} real tokens a text; with padding, ${(fed / real).toFixed(3)} times as many`,
    );
    rounds.push(times);
  }
  report(rounds, 1.25);
});

test.for([
  ["640 × 427", "china.jpg"],
  ["4000 × 3000", "enlarged.jpg"],
])("ResNet-18 at 112 on augmented photos of %s, over its steps alone", async ([, file]) => {
  const page = await open(await modelFolder("resnet"));
  const rounds = await page.evaluate(
    async (given) => {
      const image = await (await fetch(`/data/${given.file}`)).blob();
      const records = Array.from({ length: given.count }, (_, at) => ({
        image: image.slice(0, image.size, "image/jpeg"),
        label: at % 2,
      }));
      const photos = data.images(records, { size: 112, augment: true, input: "input" });
      const session = await ontrain.TrainingSession.create({ model: "/models/model.onnx", loss: "crossEntropy" });
      const ready = await photos.batch([...Array(8).keys()], { training: false, random: Math.random });
      await session.step(ready);
      const timed = async (examples: Parameters<typeof session.fit>[0], batchSize?: number) => {
        const start = performance.now();
        await session.fit(examples, { batchSize });
        return performance.now() - start;
      };
      const times = [];
      for (let round = 0; round < given.rounds; round++) {
        times.push({
          ours: await timed(photos, 8),
          bare: await timed(() => Array<typeof ready>(given.count / 8).fill(ready)),
        });
      }
      return times;
    },
    { file, count: PHOTOS, rounds: ROUNDS },
  );
  report(rounds, 1.15);
});
