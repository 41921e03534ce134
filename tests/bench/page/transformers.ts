import { NEW_TOKENS } from "../workloads.js";
import { checksumOf, type Create, stepping } from "./contestant.js";

/** Generates from the same file as we do. It is imported by address, as the tests of real models serve it. */
export const create: Create = async ({ workload, threads }, batches) => {
  const url = "/transformers/transformers.min.js";
  const { AutoModelForCausalLM, env, Tensor } = await import(url);
  Object.assign(env, { allowLocalModels: true, allowRemoteModels: false, useBrowserCache: false });
  Object.assign(env.backends.onnx.wasm, { wasmPaths: "/transformers-ort/", numThreads: threads });
  // The dtype only chooses the file's name.
  const model = await AutoModelForCausalLM.from_pretrained(workload, { subfolder: "", dtype: "fp32", device: "wasm" });
  return {
    run: stepping(batches, async ({ dims, input }) => {
      const sequences = await model.generate({
        input_ids: new Tensor("int64", BigInt64Array.from(input, BigInt), dims),
        attention_mask: new Tensor("int64", new BigInt64Array(input.length).fill(1n), dims),
        max_new_tokens: NEW_TOKENS,
        do_sample: false,
      });
      return checksumOf(Array.from<bigint, number>(sequences.data.slice(input.length), Number));
    }),
  };
};
