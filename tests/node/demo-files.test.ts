// The demos read files as people really save them.
import { readFileSync } from "node:fs";
import Papa from "papaparse";
import { expect, test } from "vitest";
import { asPairsText, parsePairs } from "../../demos/language/pairs.js";
import { decodeText, parseTable } from "../../demos/shared/csv.js";
import { examplesOf, guessColumns } from "../../demos/text/examples.js";

const clean = readFileSync("demos/text/sample.csv", "utf8");
const rows = Papa.parse<[string, string]>(clean.trim()).data;
const expected = rows.slice(1).map(([text, label]) => ({ text, label }));
const withDelimiter = (delimiter: string) => Papa.unparse(rows, { delimiter });

function read(file: string | Buffer) {
  const table = parseTable(decodeText(Buffer.from(file)));
  return examplesOf(table, guessColumns(table));
}

test.each<[string, string | Buffer]>([
  ["commas", clean],
  ["semicolons", withDelimiter(";")],
  ["tabs", withDelimiter("\t")],
  ["a separator line", `sep=;\r\n${withDelimiter(";")}`],
  ["a byte-order mark", `\ufeff${clean}`],
  ["UTF-16", Buffer.from(`\ufeff${withDelimiter("\t")}`, "utf16le")],
  ["big-endian UTF-16 without a mark", Buffer.from(clean, "utf16le").swap16()],
  ["Windows-1252", Buffer.from(clean, "latin1")],
  ["no header", Papa.unparse(rows.slice(1))],
  [
    "labels with a full stop or wide letters",
    clean.replace(",praise", ",praise.").replace(",request", ",ｒｅｑｕｅｓｔ"),
  ],
  ["blank rows", clean.replaceAll("\n", "\n\n,\n")],
  ["a title above the header", `Support inbox,\nMarch\n\n${clean}`],
  ["empty columns at the end", clean.replaceAll("\n", ",,\n")],
  [
    "the label first, and spaces before quotes",
    rows.map(([text, label]) => `${label}, ${Papa.unparse([[text]], { quotes: true })}`).join("\n"),
  ],
  [
    "labels that differ in case and spaces",
    Papa.unparse(rows.map(([text, label], row) => [text, row % 2 ? ` ${label.toUpperCase()}\u00a0` : label])),
  ],
])("a table with %s gives the same examples", (_, file) => {
  expect(read(file)).toEqual(expected);
});

test.each([
  ["", /no table/],
  ["PK\x03\x04", /Save it as CSV/],
  ['text,label\na,x\nb,y\n"c,x\nd,y\n', /Row 4 has a quotation mark/],
  ["text,label\na,x\nb,y\nwell, well,x\n", /Row 4 has 3 cells/],
])("the table %j is refused with its cause", (file, message) => {
  expect(() => read(file)).toThrow(message);
});

test.each([
  "Q: Who?\nA: The\ncat.\n\nq : Where?\nAnswer: Here.",
  "id;Answer;Question\n1;The cat.;Who?\n2;Here.;Where?\n",
])("questions and answers are read from %j", (file) => {
  expect(parsePairs(asPairsText(file))).toEqual([
    { question: "Who?", answer: "The cat." },
    { question: "Where?", answer: "Here." },
  ]);
});

test("a question without an answer is refused by its line", () => {
  expect(() => parsePairs("Q: One?\nA: 1\nQ: Two?\nQ: Three?\nA: 3")).toThrow(/Line 3 has a question without/);
});
