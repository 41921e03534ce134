import type { Page } from "playwright-core";
import { expect } from "vitest";
import { meanErrors, type PixelInfo } from "../../node/data/support.js";
import { loadFixture, named } from "../../node/support/index.js";

declare global {
  const data: typeof import("ontrain/data");
}

/** Loads `ontrain/data` as the global `data`. */
export async function importData(page: Page): Promise<void> {
  await page.evaluate('import("/dist/web/data.js").then((module) => void (globalThis.data = module))');
}

/** For each of a fixture's cases and files, how far `images` is from the image processor. `url` has the files. */
export async function pixelErrors(page: Page, name: string, url: string): Promise<Record<string, number[]>> {
  const { info, group } = loadFixture<PixelInfo>(name);
  const errors: Record<string, number[]> = {};
  for (const [key, options] of Object.entries(info.options)) {
    const { dims, json } = await page.evaluate(
      async (given) => {
        const records = await Promise.all(
          given.urls.map(async (each) => ({ image: await (await fetch(each)).blob() })),
        );
        const dataset = data.images(records, { ...given.options, normalize: false });
        const { pixel_values } = await dataset.batch([...records.keys()], { training: false, random: Math.random });
        return { dims: pixel_values!.dims, json: `[${pixel_values!.data.join()}]` };
      },
      { urls: info.files.map((file) => `${url}/${file}`), options },
    );
    const expected = named(group("expected"), key);
    expect(dims).toEqual(expected.dims);
    errors[key] = meanErrors(JSON.parse(json) as number[], expected);
  }
  return errors;
}
