import * as ontrain from "ontrain";
import { report, trainInBrowser } from "./scenario.js";

if (location.search.includes("own-worker")) {
  const worker = new Worker(new URL("./worker.js", import.meta.url), { type: "module" });
  worker.addEventListener("message", ({ data }) => report(data));
  worker.postMessage(location.search);
} else {
  void trainInBrowser(ontrain, location.search).then(report);
}
