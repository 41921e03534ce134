// Starts Flower and the demo's server app, and serves the demo with a proxy to the Fleet API.
import { once } from "node:events";
import { join } from "node:path";
import { createServer } from "vite";
import { SuperLink } from "../../wasm/scripts/flower.mjs";
import { BuildError, main, root, say } from "../../wasm/scripts/host.mjs";

// An exit, unlike a signal, also stops Flower's processes.
for (const signal of ["SIGINT", "SIGTERM", "SIGHUP"]) process.on(signal, () => process.exit());

await main(async () => {
  const link = await SuperLink.start();
  const site = await createServer({
    root: join(root, "demos"),
    mode: "federated",
    // The SuperLink's other paths run Python for anyone. A pattern for the whole path lets no "../" through.
    server: { proxy: { "^/v1/fleet/[a-z-]+$": link.url } },
  });
  await site.listen();
  say(`open ${site.resolvedUrls?.local[0]}federated/ in several tabs`);

  const app = link.runApp(join(root, "demos/federated/server"));
  for (const stream of [app.stdout, app.stderr]) stream.pipe(process.stdout);
  await once(app, "exit");
  await site.close();
  link.stop();
  throw new BuildError("The server app has ended.");
});
