// The demos read tables, questions and folders as people really keep them. The browser's tests cover encodings.
import { readFileSync } from "node:fs";
import Papa from "papaparse";
import { describe, expect, test } from "vitest";
import { classesOf } from "../../demos/images/folders.js";
import { parsePairs, readPairs } from "../../demos/language/pairs.js";
import { split } from "../../demos/shared/examples.js";
import { readTable } from "../../demos/text/reading.js";

describe("a table", () => {
  const clean = readFileSync("demos/text/sample.csv", "utf8");
  const rows = Papa.parse<[string, string]>(clean.trim()).data;
  const examples = rows.slice(1).map(([text, label]) => ({ text, label }));
  const unnamed = clean.replace("message,intent", "what,why");
  const withDelimiter = (delimiter: string, cells: string[][] = rows) => Papa.unparse(cells, { delimiter });

  test.each([
    ["commas", clean],
    ["semicolons", withDelimiter(";")],
    ["tabs", withDelimiter("\t")],
    ["a separator line", `sep=;\r\n${withDelimiter(";")}`],
    ["no header", Papa.unparse(rows.slice(1))],
    ["its header again", clean.replace(/\n(?=Kindly)/, "\nmessage,intent\n")],
    [
      "labels with a full stop or wide letters",
      clean.replace(",praise", ",praise.").replace(",request", ",ｒｅｑｕｅｓｔ"),
    ],
    ["labels that differ in case and spaces", clean.replace(",praise", ", PRAISE\u00a0")],
    ["a title of two cells above a header in the usual words", `Support inbox,Exported in March\n${clean}`],
    [
      "a column that divides it, and one of addresses",
      withDelimiter(
        ",",
        rows.map((row, at) => [`https://example.org/${"page".repeat(30)}${at}`, at % 3 ? "train" : "test", ...row]),
      ),
    ],
    ["blank rows", clean.replaceAll("\n", "\n\n,\n")],
    ["a title above the header", `Support inbox,\nMarch\n\n${clean}`],
    ["empty columns at the end", clean.replaceAll("\n", ",,\n")],
    [
      "a note in a column without a header",
      withDelimiter(
        ";",
        rows.map((row, at) => [...row, at === 4 ? "urgent" : ""]),
      ),
    ],
    [
      "numbers and dates before the text",
      withDelimiter(
        ",",
        rows.map((row, at) => [String(at), `2026-01-${at % 28}`, ...row]),
      ),
    ],
    [
      "a title, and commas in cells of several lines",
      withDelimiter(";", [["Inbox", ""], ...rows.map(([text, label]) => [label, text.replaceAll(", ", ",\n")])]),
    ],
  ])("with %s gives the same examples", (_, text) => {
    expect(readTable(text)).toMatchObject({ examples, questions: [] });
  });

  test.each([
    [
      "a title of two cells",
      `Support inbox,Exported in March\n${unnamed}`,
      /Is “what, why” the header/,
      { headerRow: 1 },
    ],
    [
      "two columns of labels",
      unnamed.replaceAll(/(\w)\n/g, (_, last) => `${last},${last === "t"}\n`),
      /Several columns/,
      { labelColumn: 1 },
    ],
    ["a title that hides the separator", `Inbox\n${withDelimiter(";")}`, /separator/, { separator: ";" }],
  ])("with %s raises a question, which a setting answers", (_, text, question, setting) => {
    expect(readTable(text).questions.join()).toMatch(question);
    expect(readTable(text, setting)).toMatchObject({ examples, questions: [] });
  });

  test.each([
    ["", /Few rows/],
    [clean.replace("message,intent", "One of a kind,rare"), /the header/],
    [clean.replace("Kindly", '"Kindly'), /quotation mark.*Kindly/],
    [clean.replace("Kindly", "Well, kindly"), /too many cells.*Well, kindly/],
    [clean.replace("Kindly", "Caf\ufffd"), /encoding/],
  ])("that is damaged says so (%#)", (text, question) => {
    expect(readTable(text).questions.join()).toMatch(question);
  });
});

test("no example is held out that repeats one in training, and a rare class only trains", () => {
  const once = Array.from({ length: 20 }, (_, id) => ({ id, label: id % 2 ? "odd" : "even" }));
  const { training, heldOut, classes } = split([...once, ...once, { id: 8, label: "rare" }], ({ id }) => id);
  expect(heldOut.map(({ id }) => id)).toEqual([9, 10, 19]);
  expect(training.filter(({ id }) => [9, 10, 19].includes(id))).toEqual([]);
  expect([training.length, classes]).toEqual([35, ["even", "odd", "rare"]]);
});

test.each([
  ["cat dog", "cat dog"],
  ["pets/cat pets/dog pets", "cat dog -"],
  ["cat dog -", "cat dog -"],
  ["pets/cat pets/cat/2025 pets/dog/puppies", "cat cat dog"],
  ["cat cat cat/edited", "cat cat cat"],
  ["zip/pets/cat zip/pets/dog", "cat dog"],
  ["pets/train/cat pets/test/cat pets/train/dog", "cat cat dog"],
  ["seg_train/cat seg_test/cat seg_test/dog", "cat cat dog"],
  ["pets/train/cat pets/train/dog pets/test", "cat dog -"],
  ["vehicles/train vehicles/bus", "train bus"],
])("files in the folders %j have the classes %j", (folders, classes) => {
  const paths = folders.split(" ").map((path) => (path === "-" ? [] : path.split("/")));
  expect(classesOf(paths).map((name) => name ?? "-")).toEqual(classes.split(" "));
});

test.each([
  "Q: Who?\r\nA: The\r\ncat.\r\n\r\nq : Where?\r\nAnswer: Here.",
  "id;Answer;Question\n1;The cat.;Who?\n2;Here.;Where?\n",
])("questions and answers are read from %j", (file) => {
  expect(readPairs(file)).toEqual([
    { question: "Who?", answer: "The cat." },
    { question: "Where?", answer: "Here." },
  ]);
});

test("a question without an answer is refused by its line or its row", () => {
  expect(() => parsePairs("Q: One?\nA: 1\nQ: Two?\nQ: Three?\nA: 3")).toThrow(/Line 3 has a question without/);
  expect(() => readPairs("question,answer\nOne?,1\nTwo?,\n")).toThrow(/“Two\? ” lacks its answer/);
});
