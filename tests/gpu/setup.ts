// Puts every session that names no back end on the GPU.
import { configure, shutdown, TrainingSession } from "ontrain";
import { afterAll } from "vitest";

import { gpu } from "./watched-gpu.js";

process.env.ONTRAIN_TEST_BACKEND = "webgpu";
configure({ gpu });
const create = TrainingSession.create.bind(TrainingSession);
TrainingSession.create = (options) => create({ backend: "webgpu", ...options });
afterAll(shutdown);
