import * as ontrain from "ontrain";
import { train } from "./scenario.js";

const { worker, ...options } = JSON.parse(process.argv[2]);
ontrain.configure({ threads: 2, worker });
console.log(JSON.stringify(await train(ontrain, { model: "public/mlp.onnx", ...options })));
