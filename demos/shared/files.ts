// Files that the visitor picks or drops.
import { byteSize } from "./format.js";
import { act } from "./page.js";
import { Problem } from "./problem.js";

export interface PickedFile {
  file: File;
  /** The folders around it that were picked too, outermost first. */
  folders: string[];
}

const MAX_TEXT_BYTES = 5e6;

let deliveries: Promise<unknown> = Promise.resolve();

async function* walk(entry: FileSystemEntry, folders: string[] = []): AsyncGenerator<PickedFile> {
  if (entry.isFile) {
    yield { file: await new Promise((...settle) => (entry as FileSystemFileEntry).file(...settle)), folders };
    return;
  }
  const reader = (entry as FileSystemDirectoryEntry).createReader();
  const nextEntries = (): Promise<FileSystemEntry[]> => new Promise((...settle) => reader.readEntries(...settle));
  for (let entries = await nextEntries(); entries.length > 0; entries = await nextEntries()) {
    for (const child of entries) yield* walk(child, [...folders, entry.name]);
  }
}

function chosen(files: Iterable<File>): PickedFile[] {
  return Array.from(files, (file) => ({ file, folders: file.webkitRelativePath.split("/").slice(0, -1) }));
}

async function dropped({ items, files }: DataTransfer): Promise<PickedFile[]> {
  // The items are gone after the first await.
  const entries = Array.from(items, (item) => item.webkitGetAsEntry()).filter((entry) => entry !== null);
  const picked = entries.length > 0 ? [] : chosen(files);
  for (const entry of entries) for await (const file of walk(entry)) picked.push(file);
  return picked;
}

/** Calls `receive` with the files that are chosen in an input or dropped on its label, one lot after another. */
export function onFiles(input: HTMLInputElement, receive: (files: [PickedFile, ...PickedFile[]]) => unknown): void {
  const zone: HTMLElement = input.closest("label") ?? input;
  function deliver(files: PickedFile[] | Promise<PickedFile[]>): void {
    const delivery = Promise.all([files, deliveries]).then(([[first, ...rest]]) => first && receive([first, ...rest]));
    deliveries = Promise.allSettled([deliveries, delivery]);
    act(() => delivery);
  }
  input.addEventListener("change", () => {
    deliver(chosen(input.files ?? []));
    input.value = "";
  });
  for (const type of ["dragover", "dragleave", "drop"] as const) {
    zone.addEventListener(type, (event) => {
      zone.classList.toggle("over", type === "dragover");
      if (type === "drop" && event.dataTransfer) deliver(dropped(event.dataTransfer));
    });
  }
}

/** Resolves once all the files that were picked so far have been received. */
export function filesReceived(): Promise<unknown> {
  return deliveries;
}

/** A byte-order mark overrides `encoding`. */
export async function readText(file: Blob, encoding = "utf-8"): Promise<string> {
  if (file.size > MAX_TEXT_BYTES) throw new Problem(`This demo reads files of up to ${byteSize(MAX_TEXT_BYTES)}.`);
  const reader = new FileReader();
  reader.readAsText(file, encoding);
  await new Promise((resolve) => (reader.onloadend = resolve));
  if (typeof reader.result === "string" && !reader.result.includes("\0")) return reader.result;
  throw new Problem("This file is not plain text. In a spreadsheet, save it as “CSV UTF-8”.");
}

// A file that misses its zone would otherwise take the page's place.
for (const type of ["dragover", "drop"] as const) {
  addEventListener(type, (event) => event.dataTransfer?.types.includes("Files") && event.preventDefault());
}
