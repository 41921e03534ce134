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
const USUAL_NAMES = [
  /^(text|message|sentence|review|comment|body)$/i,
  /^(label|category|class|intent|sentiment|topic)$/i,
];

/** The labels that different texts have. A title, a header or a stray note has none of them. */
function sharedLabels(rows: Rows, textColumn: number, labelColumn: number): Set<string> {
  const byLabel = groupBy(rows, (row) => classKey(row[labelColumn] ?? ""));
  const isShared = (own: Rows): boolean => new Set(own.map((row) => row[textColumn]?.toLowerCase())).size > 1;
  return new Set([...byLabel].filter(([label, own]) => label && isShared(own)).map(([label]) => label));
}

/** The first row that names a text and a label in the usual words. */
function namedLayout(rows: Rows): Partial<Layout> {
  for (const [headerRow, row] of rows.slice(0, TOP_ROWS).entries()) {
    const [textColumn = -1, labelColumn = -1] = USUAL_NAMES.map((name) => row.findIndex((cell) => name.test(cell)));
    if (textColumn >= 0 && labelColumn >= 0) return { headerRow, textColumn, labelColumn };
  }
  return {};
}

/** The text has the most letters. The label sorts the most rows into at least two groups, and so may its `rivals`. */
function chooseColumns(rows: Rows, given: Partial<Layout>) {
  const columns = [...Array(Math.max(2, ...rows.slice(0, TOP_ROWS).map(({ length }) => length))).keys()];
  const ranked = (except: number | undefined, worthOf: (column: number) => number) =>
    columns
      .filter((column) => column !== except)
      .map((column) => ({ column, worth: worthOf(column) }))
      .sort((a, b) => b.worth - a.worth);
  const letters = (column: number): number =>
    [...new Set(rows.map((row) => row[column]))].join(" ").replaceAll(/https?:\S+|\P{L}/gu, "").length;
  const textColumn = given.textColumn ?? ranked(given.labelColumn, letters)[0]!.column;
  if (given.labelColumn !== undefined) return { textColumn, labelColumn: given.labelColumn, rivals: 0 };
  const [best, ...others] = ranked(textColumn, (column) => {
    const labels = sharedLabels(rows, textColumn, column);
    return labels.size < 2 ? 0 : rows.filter((row) => labels.has(classKey(row[column] ?? ""))).length - labels.size;
  });
  return {
    textColumn,
    labelColumn: best!.column,
    rivals: others.filter(({ worth }) => worth > rows.length / 2).length,
  };
}

/** What `settings` leave open is guessed. */
export function readTable(text: string, settings: Partial<Layout> = {}): Reading {
  const { rows, separator, misquoted } = splitTable(text, settings.separator);
  const given = { ...namedLayout(rows), ...settings };
  const { textColumn, labelColumn, rivals } = chooseColumns(rows, given);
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
  const isHeaderDoubtful = above.length > 1 || exampleOf(header ?? []).text.split(" ").length > 3;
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
    rivals > 0 && "Several columns could hold the labels. Is the right one chosen?",
    given.headerRow === undefined && isHeaderDoubtful && `Is ${start(header!)} the header?`,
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
