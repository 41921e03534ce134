// Makes a session from the four files of ONNX Runtime's generate_artifacts.
import { OntrainError } from "../errors.js";
import type { ArtifactRequest } from "../messages.js";
import type { SourceReader } from "../storage/source-reader.js";
import { readModel } from "./loading.js";
import type { NativeModelReader, NativeModule } from "./native.js";
import { using } from "./native.js";

/** With four files, a failure must say which option was at fault. */
export function naming<T>(option: string, reading: Promise<T>): Promise<T> {
  return reading.catch((error: unknown) => {
    if (!(error instanceof OntrainError) || error.message.startsWith(`options.${option}`)) throw error;
    throw new OntrainError(error.code, `options.${option}: ${error.message}`, { cause: error });
  });
}

/** Reads those of the two models that there are, and frees them once `use` has ended. */
export function withArtifacts<T>(
  module: NativeModule,
  reader: SourceReader,
  request: ArtifactRequest,
  use: (evalModel: NativeModelReader | undefined, optimizerModel: NativeModelReader | undefined) => T,
): Promise<T> {
  const read = async (
    option: keyof ArtifactRequest,
    into: NativeModelReader,
  ): Promise<NativeModelReader | undefined> => {
    const model = request[option];
    if (model)
      await naming(
        option,
        readModel(module, reader, into, { model, externalData: undefined, customOps: undefined }, "all"),
      );
    return model && into;
  };
  return using(module.ModelReader.create(), (evalModel) =>
    using(module.ModelReader.create(), async (optimizerModel) =>
      use(await read("evalModel", evalModel), await read("optimizerModel", optimizerModel)),
    ),
  );
}
