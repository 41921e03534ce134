// Shows the README and docs/ as pages of the site: ?page=training is docs/training.md.
import { marked } from "marked";
import { find } from "../shared/dom.js";
import { attempt } from "../shared/page.js";
import { Problem } from "../shared/problem.js";

const pages = import.meta.glob<string>(["../../README.md", "../../docs/*.md"], { query: "?raw", import: "default" });
const files = import.meta.glob<string>(["../../LICENSE", "../../docs/*.png"], {
  query: "?url",
  import: "default",
  eager: true,
});

const nameOf = (path: string): string => path.split("/").at(-1)!;
const named = <T>(all: Record<string, T>, name: string): T | undefined =>
  Object.entries(all).find(([path]) => nameOf(path) === name)?.[1];

function addressOf(link: string): string {
  const [, page, anchor = ""] = /^(?:[./\w]*\/)?([\w-]+)\.md(#.*)?$/.exec(link) ?? [];
  return page ? `?page=${page}${anchor}` : (named(files, nameOf(link)) ?? link);
}

void attempt(async () => {
  const load = named(pages, `${new URLSearchParams(location.search).get("page") ?? "README"}.md`);
  if (!load) throw new Problem("The manual has no such page.");
  const main = find("main", "page");
  main.innerHTML = await marked(await load(), {
    walkTokens(token) {
      if (token.type === "link" || token.type === "image") token.href = addressOf(token.href as string);
    },
  });
  // As GitHub names them, which is how the pages link to them.
  for (const heading of main.querySelectorAll("h1, h2, h3")) {
    heading.id = heading.textContent
      .toLowerCase()
      .replaceAll(/[^\w -]/g, "")
      .replaceAll(" ", "-");
  }
  document.title = `${main.querySelector("h1")?.textContent} · ontrain`;
  document.getElementById(location.hash.slice(1))?.scrollIntoView();
});
