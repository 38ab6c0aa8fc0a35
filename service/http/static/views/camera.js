// Taking photos with the device's camera. Browsers allow that on this machine's own address, and over HTTPS.

import { h } from "../render.js";
import { complain, counted, redraw } from "../state.js";
import { button, dialog, showDialog } from "./parts.js";

export function cameraButton(title, onFiles) {
  return navigator.mediaDevices && button("Camera", () => showCamera(title, onFiles));
}

function showCamera(title, onFiles) {
  let [video, taken] = [null, 0];

  async function mounted(node) {
    const stream = await navigator.mediaDevices
      .getUserMedia({ video: { facingMode: "environment" } })
      .catch(() => null);
    if (!stream)
      return complain(
        "The camera cannot be used. Allow it for this page in your browser, and close other programs that use it.",
      );
    const stop = () => stream.getTracks().forEach((track) => track.stop());
    if (!node.closest("dialog")?.open) return stop();
    node.closest("dialog").addEventListener("close", stop);
    await Object.assign(node, { srcObject: stream, muted: true }).play();
    video = node;
    redraw();
    queueMicrotask(() => node.closest("dialog").querySelector(".primary").focus());
  }

  async function take() {
    const canvas = new OffscreenCanvas(video.videoWidth, video.videoHeight);
    canvas.getContext("2d").drawImage(video, 0, 0);
    const file = await canvas.convertToBlob({ type: "image/jpeg", quality: 0.92 });
    taken++;
    onFiles([{ file, path: `camera ${new Date().toISOString().replaceAll(":", "-")}.jpg` }]);
  }

  showDialog(() =>
    dialog(
      title,
      {},
      h("video", { playsinline: true, mounted }),
      h(
        "div.row.spread",
        null,
        button("Take a photo", take, { class: "primary", disabled: !video }),
        h("small", null, `${counted(taken, "photo")} taken`),
      ),
    ),
  );
}
