// The demos that use pretrained models, end to end, with the code that comes with their downloads.
import { readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { downloadAll, expectToFit, openDemo, press, textOf, trainAcrossReload } from "../browser/support/demos.js";
import { upload, useDownload } from "../browser/support/demos.js";
import { writeFashionFolders } from "../browser/support/fashion-folders.js";
import { filesIn } from "../node/hub/stand-in.js";
import { MINILM, minilmFolder, RESNET, resnetFolder } from "./hub-folders.js";
import { SOURCE } from "./smollm2.js";
import { preparedModel } from "./support.js";
import { openTransformers } from "./transformers-page.js";

const BEST = "#ranking li:first-child b";

function shareRight(tally: string): number {
  console.log(tally);
  const [, right, all] = /(\d+) of (\d+)/.exec(tally)!;
  return Number(right) / Number(all);
}

test("ResNet-18 learns folders of pictures", async () => {
  const page = await openDemo("images/", { [RESNET]: filesIn(await resnetFolder()) });
  const folder = await writeFashionFolders(page, ["Trousers", "Sneaker", "Bag", "Coat"], 51);
  const unseen = readFileSync(join(folder, "Sneaker/50.png"));
  rmSync(join(folder, "Sneaker/50.png"));
  await page.setInputFiles("#folders", folder);
  await trainAcrossReload(page);
  expect(shareRight(await textOf(page, ".tally", /held-out/))).toBeGreaterThanOrEqual(0.9);
  await upload(page, "#photo", "new.png", unseen);
  await textOf(page, BEST, /Sneaker/);
  await expectToFit(page, "images-real");
  const call = 'usage.classify(await (await fetch("/new.png")).blob())';
  expect(await useDownload(page, call, {}, { "/new.png": unseen })).toBe("Sneaker");
});

test("MiniLM learns the sample's labels", async () => {
  const hub = { [MINILM]: filesIn(await minilmFolder()) };
  const [page, text] = [await openDemo("text/", hub), "Please send me a new catalogue."];
  await trainAcrossReload(page);
  expect(shareRight(await textOf(page, "#scores", /held-out/))).toBeGreaterThan(0.8);
  await page.fill("#sentence", text);
  await press(page, "Classify");
  expect(await textOf(page, BEST, /./)).toBe("request");
  await expectToFit(page, "text");
  expect(await useDownload(page, `usage.classify("${text}")`, hub)).toBe("request");
});

test("MiniLM learns a nickname from one click on each visit, and still finds the rest", async () => {
  const hub = { [MINILM]: filesIn(await minilmFolder()) };
  const page = await openDemo("search/", hub);
  async function bestFor(query: string): Promise<string> {
    await page.reload();
    await page.fill("#query", query);
    await press(page, "Search");
    await textOf(page, ".status", /^Click the note/);
    return page.locator("#found button").first().innerText();
  }
  const known = { teeth: "dentist", baking: "cake", "pet sitting": "dog" };
  for (const [query, word] of Object.entries(known)) expect(await bestFor(query)).toContain(word);
  const nicknames = { "the beast": "espresso", "old rusty": "tyres", "chapter night": "Swimming" };
  for (const [query, word] of Object.entries(nicknames)) {
    expect(await bestFor(query)).not.toContain(word);
    await page.locator("#found button", { hasText: word }).click();
    await textOf(page, ".status", /^Learned/);
  }
  for (const [query, word] of Object.entries({ ...nicknames, ...known })) {
    expect(await bestFor(query)).toContain(word);
  }
  await expectToFit(page, "search");
  const notes = JSON.stringify(await page.locator("#found button").allTextContents());
  expect(await useDownload(page, `usage.bestNote("the beast", ${notes})`, hub)).toContain("espresso");
});

test("SmolLM2 learns the sample's answers, and its adapter fits the hub's model and the one on offer", async () => {
  const page = await openDemo("language/", { [SOURCE]: filesIn(await preparedModel("smollm2")) });
  await trainAcrossReload(page);
  await page.reload();
  await press(page, "Ask");
  await textOf(page, "#base", /./);
  await page.locator("#ask button:disabled").waitFor({ timeout: 60_000 });
  const [question, answer] = [await page.inputValue("#question"), await page.innerText("#tuned")];
  expect(answer).toContain("Semicolon");
  expect(await page.innerText("#base")).not.toContain("Semicolon");
  await expectToFit(page, "language");

  const site = await openTransformers(SOURCE, await downloadAll(page));
  for (const usage of ["/usage-0.js", "/usage-1.js"]) {
    expect(await site.evaluate(`import("${usage}").then(({ ask }) => ask("${question}"))`)).toBe(answer);
  }
});
