// How well a classifier does on the held-out examples, and what it makes of a new one.
import type { ClassScore, Data, TrainingSession } from "ontrain";
import { element, table } from "./dom.js";
import { HELD_OUT_EVERY, type Split } from "./examples.js";
import { count, percent, quote } from "./format.js";

export interface Scores extends Pick<Split<unknown>, "classes" | "repeats"> {
  /** Missing if no example was held out. */
  confusion: number[][] | undefined;
}

const sum = (numbers: readonly number[] = []): number => numbers.reduce((a, b) => a + b, 0);

export async function score(
  session: TrainingSession,
  heldOut: Data | undefined,
  split: Split<unknown>,
): Promise<Scores> {
  const { confusion } = heldOut ? await session.evaluate(heldOut, { metrics: ["confusion"], batchSize: 16 }) : {};
  return { classes: split.classes, repeats: split.repeats, confusion };
}

/** Such as "37 of 40". */
export function tally({ confusion = [] }: Scores): string {
  return `${sum(confusion.map((row, index) => row[index]!))} of ${sum(confusion.map(sum))}`;
}

/** The columns are numbered, so that many fit on a phone. */
function confusionMatrix(classes: string[], confusion: number[][]): HTMLElement {
  const matrix = table(
    ["Is ↓ Guess →", ...classes.map((_, index) => String(index + 1))],
    classes.map((name, row) => [`${row + 1} ${name}`, ...confusion[row]!.map((times) => String(times || "·"))]),
  );
  for (const [row, counts] of confusion.entries()) {
    for (const [column, times] of counts.entries()) {
      const cell = matrix.rows[row + 1]!.cells[column + 1]!;
      cell.title = `${classes[row]}, taken for ${classes[column]}`;
      cell.style.setProperty("--share", String(times && times / sum(counts)));
      cell.style.setProperty("--tint", row === column ? "var(--good)" : "var(--bad)");
    }
  }
  return element("div", { className: "matrix", tabIndex: 0 }, matrix);
}

/** `noun` is what one example is. */
export function scoresView(scores: Scores, noun: string): HTMLElement[] {
  const { classes, repeats, confusion } = scores;
  const note = (text: string): HTMLElement => element("p", { className: "note" }, text);
  const unscored = classes.filter((_, row) => sum(confusion?.[row]) === 0);
  const names = confusion ? unscored.map(quote).join(", ") : "any class";
  return [
    confusion && element("p", { className: "tally" }, `It gets ${tally(scores)} held-out ${noun}s right.`),
    confusion && confusionMatrix(classes, confusion),
    unscored.length > 0 && note(`There is no score for ${names}: that takes ${HELD_OUT_EVERY} different ${noun}s.`),
    repeats > 0 && note(`${count(repeats, noun)} repeated another. The score leaves out any that it trained on.`),
  ].filter((part) => part instanceof HTMLElement);
}

export function rankingView(ranking: readonly ClassScore[] = []): HTMLElement[] {
  return ranking
    .slice(0, 3)
    .map(({ label, score: value }) =>
      element("li", {}, element("b", {}, label), element("meter", { value }), element("span", {}, percent(value))),
    );
}
