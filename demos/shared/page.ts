// What every page has: navigation, the runtime in use, and a place for errors.
import { runtimeInfo } from "ontrain";
import { element } from "./dom.js";
import { count } from "./format.js";

const PAGES = {
  fashion: "From scratch",
  images: "Your images",
  text: "Your text",
  language: "Language model",
  check: "Check my model",
  benchmark: "Benchmark",
  // It needs the server of `npm run start:federated`.
  ...(import.meta.env.MODE === "federated" && { federated: "Many devices" }),
};

const current = Object.keys(PAGES).find((page) => new RegExp(`/${page}/(index.html)?$`).test(location.pathname));
const root = current ? "../" : "./";
const links = Object.entries(PAGES).map(([page, title]) =>
  element("a", { href: `${root}${page}/`, ariaCurrent: page === current ? "page" : null }, title),
);
const runtime = element("small", { id: "runtime" });
const problem = element("p", { role: "alert" });
document.body.prepend(
  element("header", {}, element("nav", {}, element("a", { href: root }, "ontrain"), ...links), runtime),
  problem,
);

/** Runs a task, and shows its error in place of the last one. */
export function attempt(task: () => unknown): void {
  problem.textContent = "";
  new Promise((resolve) => resolve(task())).catch((error: unknown) => {
    problem.textContent = error instanceof Error ? error.message : String(error);
  });
}

/** Runs a task for each click or submission, but not while the last is still running. */
export function onAction(target: HTMLButtonElement | HTMLFormElement, task: () => unknown): void {
  target.addEventListener(target instanceof HTMLFormElement ? "submit" : "click", (event) => {
    event.preventDefault();
    if (target.ariaBusy) return;
    target.ariaBusy = "true";
    attempt(() => new Promise((resolve) => resolve(task())).finally(() => (target.ariaBusy = null)));
  });
}

attempt(async () => {
  const { threads, simd, fallbackReason } = await runtimeInfo();
  runtime.textContent = `${count(threads, "thread")} · ${simd === "relaxed" ? "relaxed SIMD" : "SIMD128"}`;
  if (fallbackReason) runtime.append(` · ${fallbackReason}`);
});
