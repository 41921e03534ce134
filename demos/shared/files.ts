// Files that the user picks or drops.
import { attempt } from "./page.js";

export interface PickedFile {
  file: File;
  /** The name of the folder that held it, if a folder was given. */
  folder: string | undefined;
}

async function* walk(entry: FileSystemEntry, folder?: string): AsyncGenerator<PickedFile> {
  if (entry.isFile) {
    yield { file: await new Promise((...settle) => (entry as FileSystemFileEntry).file(...settle)), folder };
    return;
  }
  const reader = (entry as FileSystemDirectoryEntry).createReader();
  const nextEntries = (): Promise<FileSystemEntry[]> => new Promise((...settle) => reader.readEntries(...settle));
  for (let entries = await nextEntries(); entries.length > 0; entries = await nextEntries()) {
    for (const child of entries) yield* walk(child, entry.name);
  }
}

function chosen(files: Iterable<File>): PickedFile[] {
  return Array.from(files, (file) => ({ file, folder: file.webkitRelativePath.split("/").at(-2) }));
}

async function dropped({ items, files }: DataTransfer): Promise<PickedFile[]> {
  // The items are gone after the first await.
  const entries = Array.from(items, (item) => item.webkitGetAsEntry()).filter((entry) => entry !== null);
  const picked = entries.length > 0 ? [] : chosen(files);
  for (const entry of entries) for await (const file of walk(entry)) picked.push(file);
  return picked;
}

/** Calls `receive` with the files that are chosen in an input or dropped on its label. */
export function onFiles(input: HTMLInputElement, receive: (files: [PickedFile, ...PickedFile[]]) => unknown): void {
  const zone = input.closest("label") ?? input;
  const deliver = ([first, ...rest]: PickedFile[]): unknown => first && receive([first, ...rest]);
  input.addEventListener("change", () => {
    const files = chosen(input.files ?? []);
    input.value = "";
    attempt(() => deliver(files));
  });
  for (const type of ["dragover", "dragleave", "drop"] as const) {
    (zone as HTMLElement).addEventListener(type, (event) => {
      event.preventDefault();
      zone.classList.toggle("over", type === "dragover");
      const { dataTransfer } = event;
      if (type === "drop" && dataTransfer) attempt(async () => deliver(await dropped(dataTransfer)));
    });
  }
}
