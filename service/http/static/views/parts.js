// Pieces that several views share.

import { chosen, dropped } from "../files.js";
import { originals } from "../intake.js";
import { h } from "../render.js";
import { guarded, redraw, state } from "../state.js";
import { classNamed } from "../work.js";

const BASE_COLOUR = "#7b8094";

export const percent = (share) => `${Math.round(100 * share)}%`;

export const colourOf = (label) => classNamed(label)?.colour ?? BASE_COLOUR;

export const swatch = (colour) => h("span.swatch", { style: { "--colour": colour } });

export const button = (label, run, props = {}) =>
  h("button", { type: "button", onclick: guarded(run), ...props }, label);

export const hint = (title, ...text) => h("div.hint", null, h("strong", null, title), h("p", null, text));

// A button that opens the file chooser.
export function chooser(label, onFiles, { folder = false } = {}) {
  const onchange = guarded(({ target }) => {
    const found = chosen(target.files);
    target.value = "";
    onFiles(found);
  });
  const kind = folder ? { webkitdirectory: true } : { multiple: true, accept: "image/*,.heic,.heif" };
  return h("label.button", null, h("input", { type: "file", onchange, ...kind }), label);
}

// The properties that make an element take dropped and pasted files.
export function takingFiles(onFiles) {
  const hover = (isOver) => (event) => {
    event.preventDefault();
    event.stopPropagation();
    event.currentTarget.toggleAttribute("data-over", isOver);
  };
  const ondrop = guarded(async (event) => {
    hover(false)(event);
    onFiles(await dropped(event.dataTransfer));
  });
  const onpaste = (event) => {
    if (!event.clipboardData.files.length) return;
    hover(false)(event);
    onFiles(chosen(event.clipboardData.files));
  };
  return { ondragover: hover(true), ondragleave: hover(false), ondrop, onpaste };
}

export const picture = ({ thumbnail }) =>
  thumbnail
    ? h("img", { src: thumbnail, alt: "", loading: "lazy", draggable: "false" })
    : h("span.blank", null, "no picture");

// The photo's own file where the browser has it and can show it, and else its thumbnail.
export function largePicture(photo) {
  const mounted = async (image) => {
    if (!originals.has(photo)) return;
    const whole = Object.assign(new Image(), { src: URL.createObjectURL(originals.get(photo)) });
    await whole.decode().then(
      () => (image.src = whole.src),
      () => {},
    );
    setTimeout(() => URL.revokeObjectURL(whole.src), 1000);
  };
  const shown = photo.thumbnail ? h("img", { key: photo.key, src: photo.thumbnail, alt: "", mounted }) : picture(photo);
  return h("figure.large", null, shown, h("figcaption", null, photo.name));
}

// The first `some` of many items, with a button for more. Drawing thousands of pictures at once would stutter.
export function gallery(key, items, some, tile) {
  const shown = some + (state.expanded.get(key) ?? 0);
  const more = () => redraw({ expanded: state.expanded.set(key, shown - some + 200) });
  const rest = items.length - shown;
  return h(
    "div.gallery",
    null,
    items.slice(0, shown).map(tile),
    rest > 0 && button(`+${rest}`, more, { class: "more", "aria-label": `Show more of the other ${rest}` }),
  );
}

export const closeDialog = () => document.querySelector("dialog")?.close();

export function dialog(title, props, ...children) {
  const own = state.dialog;
  const onclose = () => state.dialog === own && redraw({ dialog: null });
  const heading = h(
    "div.row.spread",
    null,
    h("h2", null, title),
    button("✕", closeDialog, { class: "quiet", "aria-label": "Close" }),
  );
  const mounted = (node) => node.showModal();
  return h(
    "dialog",
    { key: title, "aria-label": title, closedby: "any", mounted, onclose, ...props },
    heading,
    children,
    notice(),
  );
}

export function notice() {
  const { message, action, isError } = state.notice ?? {};
  const dismiss = () => redraw({ notice: null });
  return h(
    "div.notice",
    { role: "status", "data-error": isError, "data-shown": !!message },
    message && [
      h("p", null, message),
      action && button(action.label, action.run),
      button("✕", dismiss, { class: "quiet", "aria-label": "Dismiss" }),
    ],
  );
}

export const showDialog = (view) => redraw({ dialog: view, notice: null });
