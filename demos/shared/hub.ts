/** A file of a model on huggingface.co. The browser's cache keeps it, so it is downloaded only once. */
export async function fromHub(model: string, file: string, signal?: AbortSignal): Promise<Response> {
  const url = `https://huggingface.co/${model}/resolve/main/${file}`;
  // Pages that are not served securely have no such cache.
  const cache = isSecureContext ? await caches.open("ontrain-demos") : undefined;
  const known = await cache?.match(url);
  if (known) return known;

  const response = await fetch(url, { signal }).catch(() => undefined);
  signal?.throwIfAborted();
  if (!response?.ok) {
    const cause = response ? `it answered with status ${response.status}` : "check your connection";
    throw new Error(`Could not download ${file} of ${model} from huggingface.co: ${cause}.`);
  }
  // A full cache only means another download next time.
  cache?.put(url, response.clone()).catch(() => undefined);
  return response;
}
