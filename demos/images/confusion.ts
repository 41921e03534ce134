import { table } from "../shared/dom.js";

/** A table of how often each class was taken for each other, shaded by share. */
export function confusionMatrix(classes: string[], outcomes: { label: number; guess: number }[]): HTMLTableElement {
  const counts = classes.map((_, row) =>
    classes.map((__, column) => outcomes.filter(({ label, guess }) => label === row && guess === column).length),
  );
  const matrix = table(
    ["Is ↓  Taken for →", ...classes],
    classes.map((name, row) => [name, ...(counts[row] ?? []).map(String)]),
  );
  for (const [row, tally] of counts.entries()) {
    const total = tally.reduce((a, b) => a + b);
    for (const [column, times] of tally.entries()) {
      const style = matrix.rows[row + 1]?.cells[column + 1]?.style;
      style?.setProperty("--share", String(times / total));
      style?.setProperty("--tint", row === column ? "var(--good)" : "var(--bad)");
    }
  }
  return matrix;
}
