// One camera, which every button of the class "camera" turns on and off, and every video shows.
import { find } from "../shared/dom.js";
import { onAction } from "../shared/page.js";
import { Problem } from "../shared/problem.js";

const buttons = document.querySelectorAll<HTMLButtonElement>("button.camera");
const viewfinder = find("video", "camera");
let stream: MediaStream | null = null;

function show(next: MediaStream | null): void {
  for (const track of stream?.getTracks() ?? []) track.stop();
  stream = next;
  for (const video of document.querySelectorAll("video")) Object.assign(video, { srcObject: next, hidden: !next });
  for (const button of buttons) button.textContent = `Turn the camera ${next ? "off" : "on"}`;
  find("button", "shoot").disabled = true;
}

export function turnCameraOff(): void {
  show(null);
}

/** The video, if the camera is on and has a picture. */
export function cameraView(): HTMLVideoElement | undefined {
  return stream && viewfinder.readyState >= viewfinder.HAVE_CURRENT_DATA ? viewfinder : undefined;
}

async function turnOn(): Promise<void> {
  const started = await navigator.mediaDevices.getUserMedia({ video: true }).catch(() => {
    throw new Problem("The camera did not start. Check that there is one, and that this page is allowed to use it.");
  });
  started.getVideoTracks()[0]?.addEventListener("ended", turnCameraOff);
  show(started);
}

viewfinder.addEventListener("loadeddata", () => (find("button", "shoot").disabled = false));
for (const button of buttons) onAction(button, () => (stream ? turnCameraOff() : turnOn()));
