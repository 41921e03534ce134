// Finds the examples in a table, and says where it is in doubt.
import { classKey, groupBy, withOneSpelling } from "../shared/examples.js";
import { quote } from "../shared/format.js";
import { overflows, splitTable } from "../shared/table.js";

export interface Example {
  text: string;
  label: string;
}

export interface Layout {
  separator: string;
  /** Among the rows that are not blank; -1 for none. */
  headerRow: number;
  textColumn: number;
  labelColumn: number;
}

export interface Reading extends Layout {
  rows: string[][];
  examples: Example[];
  /** The rows below the header that gave no example. */
  leftOut: number;
  /** What the visitor must settle before training. */
  questions: string[];
}

type Rows = readonly (readonly string[])[];

/** A title and a header take no more rows than this. */
export const TOP_ROWS = 10;

/** The labels that different texts have. A title, a header or a stray note has none of them. */
function sharedLabels(rows: Rows, textColumn: number, labelColumn: number): Set<string> {
  const byLabel = groupBy(rows, (row) => classKey(row[labelColumn] ?? ""));
  const isShared = (own: Rows): boolean => new Set(own.map((row) => row[textColumn]?.toLowerCase())).size > 1;
  return new Set([...byLabel].filter(([label, own]) => label && isShared(own)).map(([label]) => label));
}

/** The text has the most letters, not counting repeats. The label is the column that sorts the most rows into at least two groups. */
function chooseColumns(rows: Rows, given: Partial<Layout>): Pick<Layout, "textColumn" | "labelColumn"> {
  const columns = [...Array(Math.max(2, ...rows.slice(0, TOP_ROWS).map(({ length }) => length))).keys()];
  const best = (candidates: number[], worth: (column: number) => number): number =>
    candidates.map((column) => [column, worth(column)] as const).sort(([, a], [, b]) => b - a)[0]![0];
  const textColumn =
    given.textColumn ??
    best(
      columns.filter((column) => column !== given.labelColumn),
      (column) => [...new Set(rows.map((row) => row[column]))].join().replaceAll(/\P{L}/gu, "").length,
    );
  const labelColumn =
    given.labelColumn ??
    best(
      columns.filter((column) => column !== textColumn),
      (column) => {
        const labels = sharedLabels(rows, textColumn, column);
        return labels.size < 2
          ? -Infinity
          : rows.filter((row) => labels.has(classKey(row[column] ?? ""))).length - labels.size;
      },
    );
  return { textColumn, labelColumn };
}

/** What `given` leaves open is guessed. */
export function readTable(text: string, given: Partial<Layout> = {}): Reading {
  const { rows, separator, misquoted } = splitTable(text, given.separator);
  const { textColumn, labelColumn } = chooseColumns(rows, given);
  const exampleOf = (row: readonly string[]): Example => ({
    text: row[textColumn] ?? "",
    label: row[labelColumn] ?? "",
  });
  const isWhole = (row: readonly string[]): boolean => Object.values(exampleOf(row)).every(Boolean);
  const labels = sharedLabels(rows, textColumn, labelColumn);
  const hasSharedLabel = (row: readonly string[]): boolean => labels.has(classKey(exampleOf(row).label));

  // The header lies above the first example. Of several rows there, it is likely the one with the shortest text.
  const above = rows.slice(0, Math.min(TOP_ROWS, labels.size > 0 ? rows.findIndex(hasSharedLabel) : 1)).filter(isWhole);
  const [likeliest] = above.toSorted((a, b) => exampleOf(a).text.length - exampleOf(b).text.length);
  const headerRow = given.headerRow ?? (likeliest ? rows.indexOf(likeliest) : -1);
  const header = rows[headerRow];
  const body = rows.slice(headerRow + 1).filter((row) => row.join().toLowerCase() !== header?.join().toLowerCase());
  const isTooLong = (row: readonly string[]): boolean => overflows(row, header ?? body.find(hasSharedLabel) ?? row);
  const usable = body.filter((row) => isWhole(row) && !isTooLong(row));
  const [garbled, tooLong] = [rows.flat().find((cell) => cell.includes("\ufffd")), body.find(isTooLong)];
  const start = (row: readonly string[]): string => quote(row.join(`${separator} `));

  const questions = [
    garbled && `Some letters could not be read, as in ${quote(garbled)}. Which encoding does the file have?`,
    misquoted && `A quotation mark does not match up, so rows may have run together from ${start(misquoted)} on.`,
    (labels.size < 2 || usable.filter(hasSharedLabel).length < 0.75 * body.length) &&
      "Few rows have both a text and a label that others share. Are the separator and the columns right?",
    tooLong &&
      `Rows with too many cells are left out, such as ${start(tooLong)}. Does a text lack its quotation marks?`,
    given.headerRow === undefined && above.length > 1 && `Several rows could be the header. Is it ${start(header!)}?`,
  ].filter((question) => typeof question === "string");
  const examples = withOneSpelling(usable.map(exampleOf));
  return {
    rows,
    separator,
    headerRow,
    textColumn,
    labelColumn,
    examples,
    leftOut: body.length - usable.length,
    questions,
  };
}
