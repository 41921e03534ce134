import * as ontrain from "ontrain";
import { trainInBrowser } from "./scenario.js";

addEventListener("message", ({ data }) => void trainInBrowser(ontrain, data).then((outcome) => postMessage(outcome)));
