import { quote, tidy } from "../shared/format.js";
import { Problem } from "../shared/problem.js";
import { overflows, splitTable } from "../shared/table.js";

export interface Pair {
  question: string;
  answer: string;
}

const COLUMNS = [/^(q|questions?|prompts?)$/i, /^(a|answers?|responses?)$/i];
const MARKER = /^\s*(?:\d+[.)]\s*)?(q|question|a|answer)\s*[:：]/i;

/** Reads lines that begin with "Q:" and "A:". Other lines continue the one before. */
export function parsePairs(text: string): Pair[] {
  const entries: { isQuestion: boolean; text: string; line: number }[] = [];
  for (const [index, line] of text.split(/\r\n?|\n/).entries()) {
    const [marker, kind] = MARKER.exec(line) ?? [];
    const last = entries.at(-1);
    if (marker && kind)
      entries.push({ isQuestion: /^q/i.test(kind), text: line.slice(marker.length), line: index + 1 });
    else if (last) last.text += ` ${line}`;
    else if (tidy(line)) throw new Problem(`Line ${index + 1} should begin with “Q:”.`);
  }
  const pairs: Pair[] = [];
  for (const [index, entry] of entries.entries()) {
    const partner = entries[index + (entry.isQuestion ? 1 : -1)];
    if (!tidy(entry.text)) throw new Problem(`Line ${entry.line} has nothing after its colon.`);
    if (partner?.isQuestion !== !entry.isQuestion) {
      throw new Problem(
        `Line ${entry.line} has ${entry.isQuestion ? "a question without an answer" : "an answer without a question"}.`,
      );
    }
    if (entry.isQuestion) pairs.push({ question: tidy(entry.text), answer: tidy(partner.text) });
  }
  if (pairs.length === 0) throw new Problem("Give it at least one question and its answer.");
  return pairs;
}

/** Reads a table with columns that are named for questions and answers, or else what `parsePairs` does. */
export function readPairs(text: string): Pair[] {
  if (text.includes("\ufffd")) throw new Problem("Some letters of this file could not be read. Save it as UTF-8.");
  const { rows, misquoted } = splitTable(text);
  const columnsIn = (row: string[]): number[] => COLUMNS.map((name) => row.findIndex((cell) => name.test(cell)));
  const header = rows.find((row) => !columnsIn(row).includes(-1));
  if (!header) {
    if (text.split(/[\r\n]/).some((line) => MARKER.test(line))) return parsePairs(text);
    throw new Problem("This file has neither lines that begin with “Q:”, nor columns named “question” and “answer”.");
  }
  if (misquoted) throw new Problem(`A quotation mark does not match up, in or after ${quote(misquoted.join(" "))}.`);
  const body = rows.slice(rows.indexOf(header) + 1).filter((row) => row.join() !== header.join());
  return body.map((row) => {
    const [question, answer] = columnsIn(header).map((column) => row[column]);
    const name = `The row ${quote(row.join(" "))}`;
    if (overflows(row, header)) throw new Problem(`${name} has too many cells. Put quotation marks around its texts.`);
    if (!question || !answer) throw new Problem(`${name} lacks its ${question ? "answer" : "question"}.`);
    return { question, answer };
  });
}

export function formatPairs(pairs: readonly Pair[]): string {
  return pairs.map(({ question, answer }) => `Q: ${question}\nA: ${answer}\n`).join("\n");
}
