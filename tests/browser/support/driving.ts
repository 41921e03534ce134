// Reading and working a demo's page.
import { join } from "node:path";
import type { Page } from "playwright-core";
import { expect } from "vitest";

export const PATIENCE = Number(process.env.ONTRAIN_PATIENCE ?? 1200) * 1000;

/** Waits for an element's text, and fails at once if the page shows an error instead. */
export async function textOf(page: Page, selector: string, pattern: RegExp): Promise<string> {
  const wanted = page.locator(selector, { hasText: pattern });
  const problem = page.locator("[role=alert]:not(:empty)");
  await wanted
    .or(problem)
    .first()
    .waitFor({ timeout: PATIENCE })
    .catch(() => undefined);
  if ((await wanted.count()) === 0) {
    const shown = await page.locator(selector).or(problem).allInnerTexts();
    throw new Error(`${selector} does not match ${pattern}. The page says: ${shown.join(" ")}`);
  }
  return wanted.first().innerText();
}

/** By keyboard. */
export function press(page: Page, name: string): Promise<void> {
  return page.getByRole("button", { name, exact: true, disabled: false }).first().press("Enter");
}

/** Checks that the page fits a desktop and a phone. With ONTRAIN_SCREENSHOTS set to a folder, saves both views there. */
export async function expectToFit(page: Page, name: string): Promise<void> {
  for (const [width, colorScheme] of [
    [360, "dark"],
    [1180, "light"],
  ] as const) {
    await page.setViewportSize({ width, height: 760 });
    await page.emulateMedia({ colorScheme });
    await expect.poll(() => page.evaluate(() => document.documentElement.scrollWidth)).toBeLessThanOrEqual(width);
    const folder = process.env.ONTRAIN_SCREENSHOTS;
    if (folder) await page.screenshot({ path: join(folder, `${name}-${colorScheme}.png`), fullPage: true });
  }
}
