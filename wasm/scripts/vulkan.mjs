// Gives Node a WebGPU adapter on a machine without a GPU.
import { delimiter, join } from "node:path";
import { condaEnvironment } from "./toolchain.mjs";

/**
 * The variables with which a new process finds lavapipe, Mesa's Vulkan on the CPU. Debian's is too old for Dawn. There
 * are none on other systems than Linux, or with ONTRAIN_GPU=hardware: then the machine's own adapter is used.
 * @returns {Promise<Record<string, string>>}
 */
export async function ensureVulkan() {
  if (process.platform !== "linux" || process.env.ONTRAIN_GPU === "hardware") return {};
  const otherwise = "The WebGPU tests need an adapter. If this machine has a GPU, set ONTRAIN_GPU=hardware.";
  const prefix = await condaEnvironment("lavapipe", ["mesa-lavapipe", "libvulkan-loader"], otherwise);
  const processor = process.arch === "x64" ? "x86_64" : "aarch64";
  return {
    VK_ICD_FILENAMES: join(prefix, `share/vulkan/icd.d/lvp_icd.${processor}.json`),
    LD_LIBRARY_PATH: [process.env.LD_LIBRARY_PATH, join(prefix, "lib")].filter(Boolean).join(delimiter),
  };
}
