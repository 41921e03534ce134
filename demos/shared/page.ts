// What every page has: navigation, the runtime in use, and a place for errors.
import { runtimeInfo } from "ontrain";
import { element } from "./dom.js";
import { count } from "./format.js";
import { codeOf, explain, Problem } from "./problem.js";

const PAGES = {
  gestures: "Gestures",
  images: "Your images",
  text: "Your text",
  search: "Search",
  language: "Language model",
  fashion: "From scratch",
  check: "Check my model",
  benchmark: "Benchmark",
  // It needs the server of `npm run start:federated`.
  ...(import.meta.env.MODE === "federated" && { federated: "Many devices" }),
  manual: "Manual",
};

const current = Object.keys(PAGES).find((page) => new RegExp(`/${page}/(index.html)?$`).test(location.pathname));
const root = current ? "../" : "./";
const links = Object.entries(PAGES).map(([page, title]) =>
  element("a", { href: `${root}${page}/`, ariaCurrent: page === current ? "page" : null }, title),
);
const runtime = element("small", { id: "runtime" });
const problem = element("p", { role: "alert", title: "Dismiss", onclick: () => (problem.textContent = "") });
document.body.prepend(element("nav", {}, element("a", { href: root }, "ontrain"), ...links), problem);
document.body.append(element("footer", {}, runtime));
document.querySelector("[aria-current]")?.scrollIntoView({ block: "nearest", inline: "center" });

/** Runs a task, and shows what goes wrong. */
export async function attempt(task: () => unknown): Promise<void> {
  try {
    await task();
  } catch (error) {
    // A session is released when its result is replaced, and what was asked of it then no longer matters.
    if (codeOf(error) === "RELEASED") return;
    console.error(error);
    problem.textContent = explain(error);
  }
}

/** As `attempt`, for what the visitor has just asked for. It takes away the last error. */
export function act(task: () => unknown): void {
  problem.textContent = "";
  void attempt(task);
}

/** A double click counts once: by its second half, the button may mean something else. */
export function onAction(target: HTMLButtonElement | HTMLFormElement, task: () => unknown): void {
  target.addEventListener(target instanceof HTMLFormElement ? "submit" : "click", (event) => {
    event.preventDefault();
    if (!(event instanceof MouseEvent && event.detail > 1)) act(task);
  });
}

void attempt(async () => {
  if (!isSecureContext) throw new Problem("These demos need an address that begins with https, or localhost.");
  const { threads, simd, fallbackReason = "" } = await runtimeInfo();
  runtime.textContent = `On this device: ${count(threads, "thread")}, ${simd === "relaxed" ? "relaxed SIMD" : "SIMD128"}`;
  runtime.title = fallbackReason;
});
