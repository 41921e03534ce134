// The package's public entries. To add one, write js/NAME/index.ts and list "./NAME" in the exports of package.json.
import { readManifest } from "./packages.mjs";

/** For each entry: what users import, the name of its bundles in dist/, and its source in js/, without extensions. */
export const entries = Object.keys(readManifest().exports)
  .filter((path) => path !== "./package.json")
  .map((path) => path.slice("./".length))
  .map((name) =>
    name
      ? { specifier: `ontrain/${name}`, name, source: `${name}/index` }
      : { specifier: "ontrain", name: "index", source: "index" },
  );
