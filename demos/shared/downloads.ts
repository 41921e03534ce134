import { element, find } from "./dom.js";
import { onAction } from "./page.js";

export interface Download {
  fileName: string;
  /** Gives nothing if the visitor has stopped the making of the file. */
  contents: () => BlobPart | Promise<BlobPart | undefined>;
  /** A module that uses the file, and what it does in a few words. */
  usage: { title: string; code: string };
}

function button({ fileName, contents }: Download): HTMLButtonElement {
  const made = element("button", {}, `Download ${fileName}`);
  onAction(made, async () => {
    const file = await contents();
    if (file === undefined) return;
    const href = URL.createObjectURL(new Blob([file]));
    element("a", { href, download: fileName }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60_000);
  });
  return made;
}

export function showDownloads(downloads: readonly Download[]): void {
  const offers = downloads.flatMap((download) => [
    button(download),
    element(
      "details",
      { open: downloads.length === 1 },
      element("summary", {}, download.usage.title),
      element("pre", { tabIndex: 0 }, download.usage.code.trim()),
    ),
  ]);
  const section = find("section", "downloads");
  section.replaceChildren(element("h2", {}, "Take it with you"), ...offers);
  section.hidden = downloads.length === 0;
}
