// The left side: a card for each class, with its photos, words and attributes.

import { addClassFolders, addFiles } from "../intake.js";
import { h } from "../render.js";
import { counted, state } from "../state.js";
import { addClass, changed, removeClass, work } from "../work.js";
import { showAttributes } from "./attributes.js";
import { cameraButton } from "./camera.js";
import { showPhoto } from "./labelling.js";
import { button, chooser, gallery, picture, swatch, takingFiles } from "./parts.js";

export function classesView() {
  const known = state.model.base_classes.length;
  const add = () => {
    addClass();
    changed({ soon: true });
    queueMicrotask(() => [...document.querySelectorAll("input.label")].at(-1).select());
  };
  const includeBase = ({ target }) => {
    work.includesBase = target.checked;
    changed();
  };
  return h(
    "section.classes",
    { "aria-label": "Classes", ...takingFiles(addClassFolders) },
    h("h2", null, h("span.step", null, 1), "Teach your classes"),
    work.classes.map(card),
    h(
      "div.zone",
      null,
      h("div.row", null, button("Add a class", add), chooser("Add class folders", addClassFolders, { folder: true })),
      h("small", null, "Or drop folders here. Each becomes a class."),
    ),
    known > 0 &&
      h(
        "label.check",
        null,
        h("input", { type: "checkbox", checked: work.includesBase, onchange: includeBase }),
        `Include the model's ${counted(known, "class", "classes")}`,
      ),
    !state.model.accepts.includes("description") &&
      h("small", null, "To teach by words as well, start the service with --backbone best."),
  );
}

function card(target) {
  const { accepts, attribute_names: columns } = state.model;
  const onFiles = (found) => addFiles(found, target);
  const editing = (field) => ({
    value: target[field],
    oninput: (event) => {
      target[field] = event.target.value;
      changed({ soon: true });
    },
  });
  const tile = (photo) =>
    button(picture(photo), () => showPhoto(photo), {
      key: photo.key,
      class: "tile",
      title: photo.name,
      "aria-label": photo.name,
    });
  const filled = Object.keys(target.attributes).length;
  return h(
    "article.card",
    { key: target.key, "aria-label": target.label, tabindex: -1, ...takingFiles(onFiles) },
    h(
      "div.row",
      null,
      swatch(target.colour),
      h("input.label.grow", {
        "aria-label": "Class name",
        placeholder: "Class name",
        maxlength: 256,
        ...editing("label"),
      }),
      h("small", null, counted(target.photos.length, "photo")),
      button("✕", () => removeClass(target), { class: "quiet", "aria-label": `Remove the class ${target.label}` }),
    ),
    target.photos.length
      ? gallery(target.key, target.photos, 13, tile)
      : h("small", null, "Drop or paste one to five photos here."),
    (accepts.includes("description") || target.description) &&
      h("input", {
        "aria-label": "Description",
        placeholder: "Describe it in a few words",
        maxlength: 2000,
        ...editing("description"),
      }),
    h(
      "div.row.tools",
      null,
      chooser("Add photos", onFiles),
      cameraButton(`Photos of ${target.label}`, onFiles),
      (columns.length > 0 || filled > 0) &&
        button(filled ? `Attributes (${filled})` : "Attributes", () => showAttributes(target)),
      h(
        "label.share",
        { title: "If you know it: the share of all photos that are of this class" },
        "How common",
        h("input", { inputmode: "decimal", placeholder: "–", ...editing("share") }),
        "%",
      ),
    ),
  );
}
