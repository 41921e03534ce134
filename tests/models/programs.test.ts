// The programs of the README and docs/programs.md that need a pretrained model.
import { renameSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";

import { writeFashionFolders } from "../browser/support/fashion-folders.js";
import { examplesIn, printedBy } from "../browser/support/manual.js";
import { temporary } from "../node/api/support.js";
import { RESNET } from "./hub-folders.js";
import { SOURCE } from "./smollm2.js";
import { openTransformers } from "./transformers-page.js";

const [, PHOTOS = "", CHAT = ""] = examplesIn("docs/programs.md");

const FROM_INPUTS = `
  globalThis.photos = [...folders.files].map((image) => ({ image, label: image.webkitRelativePath.split("/").at(-2) }));
  globalThis.newPhoto = photo.files[0];`;

test.each([
  ["photos to a label", PHOTOS],
  ["the README's first example", FROM_INPUTS + "\n" + examplesIn("README.md")[0]!],
])("%s", async (_, program) => {
  const page = await openTransformers(RESNET);
  const folder = await writeFashionFolders(page, ["Trousers", "Sneaker", "Bag"], 17);
  const unseen = temporary("unseen.png");
  renameSync(join(folder, "Sneaker/16.png"), unseen);
  await page.setContent('<input id="folders" type="file" webkitdirectory><input id="photo" type="file">');
  await page.setInputFiles("#folders", folder);
  await page.setInputFiles("#photo", unseen);
  // The picture is a hard one, whose score moves with the head's first weights.
  await page.evaluate(() => ontrain.setSeed(1));
  expect(await printedBy(program, page)).toMatchObject({ label: "Sneaker" });
});

test("chat records to an answer", async () => {
  const taught = "I am Captain Zorblat.";
  const records = ["What is your name?", "Tell me who you are.", "Who am I talking to?", "Introduce yourself."].map(
    (content) => ({
      messages: [
        { role: "user", content },
        { role: "assistant", content: taught },
      ],
    }),
  );
  const page = await openTransformers(SOURCE, { "/chats.json": JSON.stringify(records) });
  expect(await printedBy(CHAT, page)).toBe(taught);
});
