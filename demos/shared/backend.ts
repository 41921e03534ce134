import type { SessionOptions, TrainingSession } from "ontrain";
import { element } from "./dom.js";

const KEY = "demo/backend";

const select = element(
  "select",
  { id: "backend" },
  new Option("The CPU", "cpu"),
  new Option("The GPU", "webgpu"),
  new Option("Whichever suits", "auto"),
);
select.value = localStorage.getItem(KEY) ?? "cpu";
select.addEventListener("change", () => localStorage.setItem(KEY, select.value));

export const backendField = element("label", {}, "Compute on", select);

export function chosenBackend(): SessionOptions["backend"] {
  return select.value as SessionOptions["backend"];
}

export function placeOf({ backend }: TrainingSession): string {
  return backend === "cpu" ? "on the CPU" : "on the GPU";
}
