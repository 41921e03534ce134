// Every demo, end to end, on tiny models. tests/models checks what the real ones learn.
import { copyFileSync, mkdirSync, readFileSync, renameSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import type { Page } from "playwright-core";
import { describe, expect, test, vi } from "vitest";
import { WEB_PAGE } from "../node/hub/stand-in.js";
import { buildModel, fixtureModel, node, randomFloats, readModel } from "../node/support/index.js";
import { downloadAll, expectToFit, MARKUP, openDemo, press, secondTab, textOf } from "./support/demos.js";
import { train, trainAcrossReload, upload, useDownload } from "./support/demos.js";
import { writeFashionFolders } from "./support/fashion-folders.js";
import { openPage } from "./support/index.js";
import { asModule } from "./support/manual.js";
import { backbone, MINILM, smallHub, SMOLLM } from "./support/small-hub.js";

vi.setConfig({ testTimeout: 180_000 });

const STATUS = "#training .status";
const ALERT = "[role=alert]";
const BEST = "#ranking li:first-child b";

/** Each class's name with its number of examples. */
function classesOn(page: Page) {
  const read = (rows: HTMLElement[]) =>
    rows.map((row) => `${row.querySelector("input")!.value} ${row.querySelector("span")!.textContent}`);
  return expect.poll(() => page.locator("#classes li").evaluateAll(read), { timeout: 20_000 });
}

test("the front page presents a library, and leads to the manual and the demos", async () => {
  const page = await openDemo("");
  await textOf(page, "#runtime", /: \d threads?, (relaxed SIMD|SIMD128)$/);
  await textOf(page, "main", /JavaScript library.*npm install/s);
  expect(await page.locator(".cards a").count()).toBe(8);
  await expectToFit(page, "front");
  await page.getByRole("link", { name: "Read the manual" }).click();
  await page.getByRole("link", { name: "API reference" }).first().click();
  await textOf(page, "h3#fitoptions", /FitOptions/);
  await expectToFit(page, "manual");
});

describe("gestures", () => {
  const SHAPES: Record<string, (along: number) => number[]> = {
    circle: (along) => [Math.cos(6.3 * along), Math.sin(6.3 * along)],
    tick: (along) => [2 * along - 1, 1 - 2.8 * Math.abs(along - 0.3)],
    zigzag: (along) => [2 * along - 1, Math.sin(16 * along)],
  };
  const strokeOf = (name: string, size: number) =>
    Array.from({ length: 17 }, (_, step) =>
      SHAPES[name]!(step / 16).map((value, axis) => value * size + 2 * Math.sin(size * step + axis)),
    );

  async function draw(page: Page, pad: string, name: string, size: number): Promise<void> {
    await page.locator(pad).scrollIntoViewIfNeeded();
    const box = (await page.locator(pad).boundingBox())!;
    for (const [index, [x, y]] of strokeOf(name, size).entries()) {
      await page.mouse.move(box.x + box.width / 2 + x!, box.y + box.height / 2 + y!);
      if (index === 0) await page.mouse.down();
    }
    await page.mouse.up();
  }

  async function taught(times: number, names = Object.keys(SHAPES)): Promise<Page> {
    const page = await openDemo("gestures/");
    for (const name of names) {
      await page.fill("#name", name);
      for (let time = 0; time < times; time++) await draw(page, "#teach", name, 50 + 9 * time);
    }
    await classesOn(page).toEqual(names.map((name) => `${name} ${times}`));
    return page;
  }

  test("are recognised, also after a reload and by the download", async () => {
    const page = await taught(5);
    await page.dblclick("#train");
    await textOf(page, STATUS, /^Done/);
    await page.reload();
    await textOf(page, "#scores", /3 of 3 held-out/);
    await textOf(page, "#training figcaption", /Training loss: \d/);
    for (const name of Object.keys(SHAPES)) {
      await draw(page, "#try", name, 35);
      await textOf(page, BEST, new RegExp(name));
    }
    await expectToFit(page, "gestures");
    expect(await useDownload(page, `usage.classify(${JSON.stringify(strokeOf("tick", 300))})`)).toBe("tick");
  });

  test("keep their run until other examples are trained on, in every tab", async () => {
    const page = await taught(1, ["circle", "tick"]);
    await train(page);
    await textOf(page, "#scores", /no score for any class/);
    const other = await secondTab(page);
    await other.fill("#name", "zigzag");
    await draw(other, "#teach", "zigzag", 60);
    await textOf(page, STATUS, /examples have changed/);
    expect(await page.isVisible("#downloads button")).toBe(true);
    await press(page, "Undo the last");
    await textOf(other, STATUS, /^Done/);

    await draw(other, "#teach", "zigzag", 60);
    await train(other, "Train anew");
    await textOf(page, "#downloads pre", /zigzag/);
    await press(page, "Discard");
    await textOf(other, STATUS, /^Ready/);
    expect(await other.isVisible("#result")).toBe(false);
  });

  test("train on the GPU", async () => {
    const page = await taught(1, ["circle", "tick"]);
    await page.selectOption("#backend", "webgpu");
    await press(page, "Train");
    await textOf(page, STATUS, /on the GPU/);
    await textOf(page, STATUS, /^Done/);
    await draw(page, "#try", "tick", 40);
    await textOf(page, BEST, /tick/);
  });
});

describe("your images", () => {
  const EIGHT = ["T-shirt", "Trousers", "Pullover", "Dress", "Coat", "Sandal", "Sneaker", "Bag"];

  test("come from folders as people keep them, and eight classes fit a phone", async () => {
    const page = await openDemo("images/", smallHub());
    const folder = await writeFashionFolders(page, EIGHT, 10);
    for (const path of ["Bag/old", ".thumbnails", "Rare"]) mkdirSync(join(folder, path));
    renameSync(join(folder, "Bag/0.png"), join(folder, "Bag/old/0.png"));
    renameSync(join(folder, "Coat/9.png"), join(folder, "Rare/0.png"));
    for (const copy of ["stray.png", ".thumbnails/0.png", "Bag/copy.png"])
      copyFileSync(join(folder, "Bag/1.png"), join(folder, copy));
    writeFileSync(join(folder, "Bag/notes.txt"), "not a picture");
    await page.setInputFiles("#folders", folder);
    // Training waits for the pictures that are still being read.
    await train(page);
    await textOf(page, "#read", /Added 81 pictures.*1 file outside.*stray\.png.*1 file that.*notes\.txt/);
    await classesOn(page).toEqual(expect.arrayContaining(["Bag 11", "Rare 1", "Coat 9"]));
    await textOf(page, "#scores", /of 15 held-out.*no score for “Rare”.*1 picture repeated/s);
    await expectToFit(page, "images");
    await page.setViewportSize({ width: 360, height: 760 });
    expect(await page.locator(".matrix").evaluate((matrix) => matrix.scrollWidth - matrix.clientWidth)).toBe(0);
  });

  test("can be dropped, as several folders with a file beside them", async () => {
    const page = await openDemo("images/");
    const folder = await writeFashionFolders(page, ["Coat", "Bag"], 2);
    const { x, y } = (await page.locator(".drop").first().boundingBox())!;
    const data = {
      items: [],
      files: ["Coat", "Bag", "Bag/0.png"].map((name) => join(folder, name)),
      dragOperationsMask: 1,
    };
    const devtools = await page.context().newCDPSession(page);
    for (const type of ["dragEnter", "dragOver", "drop"] as const) {
      await devtools.send("Input.dispatchDragEvent", { type, x: x + 20, y: y + 20, data });
    }
    await textOf(page, "#read", /Added 4 pictures. Left out 1 file outside/);
    await classesOn(page).toEqual(["Bag 2", "Coat 2"]);
  });

  test("are classified from a file and from the camera, on a backbone that is not square", async () => {
    const page = await openDemo("images/");
    await upload(page, "#model", "wide.onnx", backbone([1, 3, 48, 96]));
    await textOf(page, "#backbone", /96 × 48/);
    const folder = await writeFashionFolders(page, ["Trousers"], 9);
    const unseen = readFileSync(join(folder, "Trousers/8.png"));
    renameSync(join(folder, "Trousers/8.png"), join(folder, "Trousers/.8.png"));
    await page.setInputFiles("#folders", join(folder, "Trousers"));
    await classesOn(page).toEqual(["Trousers 8"]);
    await press(page, "Train");
    await textOf(page, ALERT, /at least two classes/);

    await page.fill("#class-name", MARKUP);
    await press(page, "Turn the camera on");
    for (let taken = 0; taken < 4; taken++) await press(page, "Take a picture");
    await classesOn(page).toEqual(["Trousers 8", `${MARKUP} 4`]);
    await train(page);
    await textOf(page, BEST, /onerror/);
    const track = await page
      .locator("#camera")
      .evaluateHandle((video: HTMLVideoElement) => (video.srcObject as MediaStream).getTracks()[0]!);
    await press(page, "Turn the camera off");
    expect(await track.evaluate(({ readyState }) => readyState)).toBe("ended");
    await upload(page, "#photo", "new.png", unseen);
    await textOf(page, BEST, /Trousers/);
    expect(await page.locator("main img").count()).toBe(0);

    // Neither a file that is no model, nor a model that fails at these sizes, costs the run.
    await upload(page, "#model", "notes.onnx", "some notes");
    await textOf(page, ALERT, /“notes.onnx” does not work as a backbone/);
    await upload(page, "#model", "four.onnx", backbone([4, 3, 32, 32]));
    await textOf(page, ALERT, /only 4 pictures at once/);
    await upload(page, "#model", "tiny.onnx", backbone(["batch", 3, 4, 4]));
    await textOf(page, "#backbone", /tiny/);
    await press(page, "Train anew");
    await textOf(page, ALERT, /“tiny.onnx” does not work as a backbone/);
    await page.reload();
    const call = 'usage.classify(await (await fetch("/new.png")).blob())';
    expect(await useDownload(page, call, {}, { "/new.png": unseen })).toBe("Trousers");
  });
});

test("sketches count as different pictures, and a smaller copy of one does not", async () => {
  const page = await openDemo("images/", smallHub());
  for (const shape of ["ring", "box"]) {
    const pngs = await page.evaluate(
      (name) =>
        [0, 1, 2, 3, 4, 4].map((step, index) => {
          const side = index < 5 ? 200 : 150;
          const context = Object.assign(document.createElement("canvas"), { width: side, height: side }).getContext(
            "2d",
          )!;
          context.scale(side / 200, side / 200);
          if (name === "ring") context.arc(70 + 12 * step, 100, 30 + 6 * step, 0, 7);
          else context.rect(20 + 15 * step, 40, 60, 50 + 14 * step);
          Object.assign(context, { lineWidth: 2 }).stroke();
          return context.canvas.toDataURL().split(",")[1]!;
        }),
      shape,
    );
    await page.fill("#class-name", shape);
    await page.setInputFiles(
      "#photos",
      pngs.map((png, index) => ({ name: `${index}.png`, mimeType: "image/png", buffer: Buffer.from(png, "base64") })),
    );
    await classesOn(page).toContain(`${shape} 6`);
  }
  await train(page);
  await textOf(page, "#scores", /of 2 held-out.*2 pictures repeated/s);
});

describe("your text", () => {
  const rows = (label: string, name: string) =>
    Array.from({ length: 6 }, (_, row) => `${label};${name} no. ${row}, café\r\n`).join("");
  const TABLE = `Tickets;Exported on 25.12.2026\r\nQueue;Words\r\n${rows("Billing", "Invoice")}${rows(MARKUP, "Parcel")}`;

  test("shows what it has understood of a table, and asks where that is in doubt", async () => {
    const page = await openDemo("text/");
    await textOf(page, "#summary", /160 examples with 4 labels/);
    await upload(page, "#file", "unicode.txt", Buffer.from(`\ufeff${TABLE.replace(/.*\r\n/, "")}`, "utf16le"));
    await textOf(page, "#summary", /unicode.txt: 12 examples with 2 labels/);
    expect(await page.isVisible("#doubts")).toBe(false);

    await upload(page, "#file", "windows.csv", Buffer.from(TABLE, "latin1"));
    await textOf(page, "#questions", /Which encoding.*Is “Queue; Words” the header/s);
    await expectToFit(page, "text-doubts");
    await press(page, "Train");
    await textOf(page, ALERT, /Settle this first/);
    await page.selectOption("#encoding", "windows-1252");
    await textOf(page, "#preview", /café/);
    await press(page, "It is right as shown");
    await page.locator("#doubts").waitFor({ state: "hidden" });
    await upload(page, "#file", "table.xlsx", "PK\x03\x04\0\0");
    await textOf(page, ALERT, /CSV UTF-8/);
    await upload(page, "#file", "notes.txt", "remember to buy milk");
    await textOf(page, ALERT, /is no table/);
    await page.reload();
    await textOf(page, "#summary", /windows.csv: 12 examples with 2 labels/);
    expect([await page.isVisible("#doubts"), await page.locator("main img").count()]).toEqual([false, 0]);
    await page.selectOption("#separator", ",");
    await textOf(page, "#questions", /Are the separator and the columns right/);
  });

  test("scores no repeat, says what it cuts, and agrees with its download", async () => {
    const hub = smallHub();
    const page = await openDemo("text/", hub);
    const sample = readFileSync("demos/text/sample.csv", "utf8");
    await upload(page, "#file", "twice.csv", `${sample}${sample.toUpperCase()}${"late ".repeat(300)},lonely\n`);
    await train(page);
    await textOf(
      page,
      "#scores",
      /of 32 held-out.*no score for “lonely”.*160 texts repeated.*Of 1 text, the model reads only/s,
    );
    const text = "please send ".repeat(200);
    await page.fill("#sentence", text);
    await press(page, "Classify");
    await textOf(page, "#cut", /first 256 tokens/);
    expect(await useDownload(page, `usage.classify("${text}")`, hub)).toBe(await page.innerText(BEST));
  });

  test("stops during a stalled download, keeps no bad one, and trains in one tab at a time", async () => {
    const hub = smallHub();
    const [files, good] = [hub[MINILM], { ...hub[MINILM] }];
    const page = await openDemo("text/", hub);
    files["tokenizer.json"] = (response) => response.writeHead(200, { "Content-Length": 9000 }).write(" ".repeat(3000));
    await press(page, "Train");
    await textOf(page, "#training .detail", /3 kB of 9 kB · waiting for the connection…$/);
    const other = await secondTab(page);
    await press(other, "Train");
    await textOf(other, ALERT, /training in another tab/);
    await press(page, "Stop");
    await textOf(page, STATUS, /^Ready/);

    for (const bad of [WEB_PAGE, '{"error": "Try again later"}']) {
      files["tokenizer.json"] = bad;
      await press(page, "Train");
      await textOf(page, ALERT, /^Could not download the tokenizer/);
    }
    Object.assign(files, good);
    await train(page);
  });
});

test("a search learns from a click, goes on from there after a reload, and can forget", async () => {
  const hub = smallHub();
  const page = await openDemo("search/", hub);
  const found = () => page.locator("#found button").allTextContents();
  async function search(query: string): Promise<string[]> {
    await page.reload();
    await page.fill("#query", query);
    await press(page, "Search");
    await textOf(page, ".status", /^Click the note/);
    return found();
  }
  async function teach(query: string): Promise<string> {
    const note = (await search(query))[2]!;
    for (let clicks = 0; (await found())[0] !== note; clicks++) {
      expect(clicks).toBeLessThan(6);
      await press(page, note);
      await page.locator("#found:not([inert])").waitFor();
    }
    return note;
  }
  const before = await search("the machine");
  const [first, second] = [await teach("the machine"), await teach("green router")];
  expect([(await search("the machine"))[0], (await search("green router"))[0]]).toEqual([first, second]);
  await textOf(page, "#learned", /2 searches/);
  await expectToFit(page, "search-small");
  expect(await useDownload(page, `usage.bestNote("the machine", ${JSON.stringify(before)})`, hub)).toBe(first);
  await press(page, "Forget my clicks");
  await textOf(page, "#learned", /Nothing/);
  expect(await search("the machine")).toEqual(before);
});

test("a language model's run outlasts a keystroke, and a second question replaces the first", async () => {
  const hub = smallHub();
  // With this token for an end, no answer ever ends.
  hub[SMOLLM]["config.json"] = '{"eos_token_id": 99}';
  const page = await openDemo("language/", hub);
  await upload(page, "#file", "pairs.csv", "Question;Answer\nWho?;Me.\nWhere?;Here.\n");
  await expect.poll(() => page.inputValue("#pairs")).toMatch(/^Q: Who\?/);
  await train(page);
  await page.locator("#pairs").pressSequentially("x");
  await upload(page, "#file", "photo.txt", "nothing to learn");
  await textOf(page, ALERT, /neither lines/);
  await page.reload();
  await textOf(page, STATUS, /examples have changed/);

  async function answersTo(...questions: string[]): Promise<string> {
    for (const question of questions) {
      await page.fill("#question", question);
      await press(page, "Ask");
    }
    await page.locator("#ask button:disabled").waitFor();
    await textOf(page, "#base", /./);
    return page.innerText("#answers");
  }
  const alone = await answersTo("Where?");
  expect(alone).toMatch(/cut off after 512 tokens.*cut off after 96 tokens$/s);
  expect(await answersTo("Who?", "Where?")).toBe(alone);

  const files = await downloadAll(page);
  const inputs = readModel(files["/smollm2.onnx"] as Uint8Array).graph.input.map(({ name }) => name);
  const adapter = Buffer.from(files["/answers.onnx_adapter"]!).toString("latin1");
  expect(inputs.filter((name) => adapter.includes(name))).toHaveLength(28);
});

test("a network learns Fashion-MNIST across a reload, and its export runs in onnxruntime-web", async () => {
  const page = await openDemo("fashion/");
  await trainAcrossReload(page);
  await page.reload();
  const verdict = await textOf(page, "#verdict", /onnxruntime-web/);
  expect(Number(/([\d.]+)%/.exec(verdict)?.[1])).toBeGreaterThan(80);
  expect(await page.locator("#grid .good").count()).toBeGreaterThan(16);
  await expectToFit(page, "fashion");
  const tile = page.locator("#grid .good canvas").first();
  const pixels = await tile.evaluate((canvas: HTMLCanvasElement) =>
    Array.from(
      canvas
        .getContext("2d")!
        .getImageData(0, 0, 28, 28)
        .data.filter((_, at) => at % 4 === 0),
      (grey) => grey / 255,
    ),
  );
  expect(await useDownload(page, `usage.classify([${pixels.join()}])`)).toBe(await tile.getAttribute("title"));
}, 600_000);

describe("check my model", () => {
  const dense = (
    inputs: Record<string, (number | string)[]>,
    nodes = [node("MatMul", ["x", "fc.weight"], "y")],
    more = {},
  ) =>
    buildModel({
      inputs,
      outputs: { y: ["n", 2] },
      initializers: { "fc.weight": randomFloats([4, 2]), ...more },
      nodes,
    });

  test.each([
    ["basic/cnn", /crossEntropy/],
    ["lora/llama-past", /causalLm/],
    // It has 20 positions.
    ["objectives/bert", /head.*\[8, 16\]/s],
    ["architectures/unet.dynamo", /mse/],
    ["exporters/optimum-electra-dynamic", /lora: "keep"/],
  ])("trains %s, and its starter code runs as it is", async (name, expected) => {
    const [page, model] = [await openDemo("check/"), fixtureModel(name)];
    await upload(page, "#file", "my model #1.onnx", model);
    await textOf(page, "#verdict", /#1\.onnx trains( through LoRA.*)?\.$/);
    await textOf(page, "#cost", /Memory in all.*B.*ms a step/);
    await textOf(page, "#findings", /The loss scores.*weight: \w+/s);
    await expectToFit(page, "check");
    const code = await textOf(page, "#code", expected);
    const site = await openPage({ routes: { "/my%20model%20%231.onnx": model, "/code.js": asModule(code) } });
    expect(await site.page.evaluate('import("/code.js").then(({ tuned }) => tuned.length)')).toBeGreaterThan(1000);
  });

  test("says how little of a model trains, and gives each unnamed axis a field", async () => {
    const page = await openDemo("check/");
    await upload(
      page,
      "#file",
      "none.onnx",
      buildModel({ inputs: { x: [1] }, outputs: { y: [1] }, nodes: [node("Relu", ["x"], "y")] }),
    );
    await textOf(page, "#verdict", /nothing to train/);

    const waves = {
      type: "float32",
      data: Float32Array.from({ length: 4000 }, (_, at) => Math.cos((Math.PI * (at >> 2) * (at % 4)) / 500)),
      dims: [1000, 4],
    } as const;
    const nodes = [node("MatMul", ["x", "basis"], "spectrum"), node("MatMul", ["spectrum", "fc.weight"], "y")];
    await upload(page, "#file", "frozen.onnx", dense({ x: ["n", 1000] }, nodes, { basis: waves }));
    await textOf(page, "#verdict", /only in part: 0\.2%/);
    await textOf(page, "#findings", /Not trained.*basis.*constant/s);

    const pooled = [
      node("ReduceMean", ["x"], "mean", { axes: [1], keepdims: 0 }),
      node("MatMul", ["mean", "fc.weight"], "y"),
    ];
    await upload(page, "#file", "unnamed.onnx", dense({ x: ["", "", 4] }, pooled));
    await textOf(page, "#verdict", /unnamed.onnx trains\./);
    await page.getByLabel("x, axis 1").fill("5");
    await press(page, "Measure again");
    await textOf(page, "#code", /\[8, 5, 4\]/);
  });

  test("shows only the last of two files, and says what is wrong with it", async () => {
    const page = await openDemo("check/");
    await upload(page, "#file", "slow.onnx", fixtureModel("architectures/swin.torchscript"));
    await upload(page, "#file", "odd.onnx", dense({ x: ["n", 4] }, [node(MARKUP, ["x"], "y")]));
    await textOf(page, "#verdict", /odd.onnx cannot/);
    await textOf(page, "#findings", /What stands in the way.*onerror/);
    await page.locator("progress").waitFor({ state: "hidden" });
    expect([await page.innerText("#verdict"), await page.locator("main img").count()]).toEqual([
      "odd.onnx cannot be trained whole.",
      0,
    ]);
    await upload(page, "#file", "page.onnx", "<!doctype html><title>Not found</title>");
    await textOf(page, ALERT, /HTML/);
  });
});

test("the benchmark times four libraries, which agree on the first loss, and can be stopped", async () => {
  const page = await openDemo("benchmark/");
  await textOf(page, "#adapter", /software/);
  await press(page, "Run");
  await press(page, "Stop");
  await textOf(page, "#status", /^Stopped/);
  await page.selectOption("#network", "mlp");
  await press(page, "Run");
  await textOf(page, "#status", /^Done/);
  const losses = (await page.locator("#table td:last-child").allTextContents()).map(Number);
  expect(losses).toEqual(Array(4).fill(expect.closeTo(losses[1]!, 3)));
  await expectToFit(page, "benchmark");
});
