export * from "./close.js";
export * from "./fixtures.js";
export * from "./onnx.js";
export * from "./ort.js";
export * from "./safetensors.js";
export * from "./tensors.js";
