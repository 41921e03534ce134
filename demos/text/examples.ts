import type { Table } from "../shared/csv.js";

export interface Example {
  text: string;
  label: string;
}

export interface Columns {
  text: number;
  label: number;
}

/** Labels that differ only in case, the width of their letters or a final full stop are one class. */
function labelOf(row: readonly string[], column: number): string {
  return (row[column] ?? "")
    .normalize("NFKC")
    .toLowerCase()
    .replace(/(?<=\p{L})\.$/u, "");
}

/** The longest column is the text, and of the others the one with the fewest values, but two, is the label. */
export function guessColumns({ columns, rows }: Table): Columns {
  const stats = columns.map((_, index) => ({
    index,
    letters: rows.reduce((sum, row) => sum + (row[index]?.length ?? 0), 0),
    values: new Set(rows.map((row) => labelOf(row, index)).filter(Boolean)).size,
  }));
  const [text, ...others] = stats.toSorted((a, b) => b.letters - a.letters);
  const [label = others[0]] = others.filter(({ values }) => values > 1).toSorted((a, b) => a.values - b.values);
  return { text: text?.index ?? 0, label: label?.index ?? 1 };
}

/** The rows that have both a text and a label. */
export function examplesOf({ columns: header, rows }: Table, columns: Columns): Example[] {
  // A first row with one of the labels is an example: the file has no header.
  const headless = rows.some((row) => labelOf(row, columns.label) === labelOf(header, columns.label));
  return (headless ? [header, ...rows] : rows)
    .map((row) => ({ text: row[columns.text] ?? "", label: labelOf(row, columns.label) }))
    .filter(({ text, label }) => text && label);
}
