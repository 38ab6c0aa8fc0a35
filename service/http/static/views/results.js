// The heap, and the answer for each of its photos as a gallery.

import { answers, canClassify } from "../asking.js";
import { addFiles } from "../intake.js";
import { h } from "../render.js";
import { counted, redraw, state } from "../state.js";
import { changed, clearHeap, labelOf, work } from "../work.js";
import { cameraButton } from "./camera.js";
import { showPhoto } from "./labelling.js";
import { button, chooser, colourOf, gallery, hint, percent, picture, swatch } from "./parts.js";

export function heapView() {
  const learn = ({ target }) => {
    work.learnsFromHeap = target.checked;
    changed();
  };
  const stored =
    work.storedHeap.length > 0 &&
    `, and the ${counted(work.storedHeap.length, "photo")} that the saved classifier remembers`;
  return h(
    "div.zone",
    null,
    h(
      "div.row",
      null,
      chooser("Add photos to sort", addFiles),
      chooser("Add a folder", addFiles, { folder: true }),
      cameraButton("Photos to sort", addFiles),
      (work.heap.length > 0 || stored) && button("Empty the heap", clearHeap, { class: "quiet" }),
    ),
    work.heap.length || stored
      ? h(
          "label.check",
          null,
          h("input", { type: "checkbox", checked: work.learnsFromHeap, onchange: learn }),
          "Learn from these unsorted photos too",
          stored,
        )
      : h("small", null, "Or drop or paste them here."),
  );
}

export function resultsView() {
  if (!work.heap.length)
    return hint(
      "Your sorted photos will be here",
      "Give each class a photo or a few, then add the photos that you want sorted.",
    );
  const taught = new Map(work.classes.flatMap((each) => each.photos.map((photo) => [photo, labelOf(each)])));
  const items = work.heap.map((photo) =>
    taught.has(photo)
      ? { photo, label: taught.get(photo), probability: 1, isTaught: true }
      : { photo, ...answers.predictions.get(photo) },
  );
  const sureness = ({ unknown, probability = 2, isTaught }) => (isTaught ? 1.5 : probability - unknown || 2);
  items.sort((one, other) => sureness(one) - sureness(other));
  const order = (value, label) =>
    button(label, () => redraw({ order: value }), { "aria-pressed": String(state.order === value) });
  const moved = answers.changed.size;
  return [
    h(
      "div.row.spread",
      null,
      h("div.toggle", null, order("class", "By class"), order("doubt", "By doubt")),
      h(
        "small.summary",
        null,
        counted(items.length, "photo"),
        moved > 0 && `; ${counted(moved, "answer")} just changed`,
        ". Click a photo to correct it.",
      ),
    ),
    state.order === "doubt" ? gallery("by doubt", items, 120, (item) => tile(item, true)) : groups(items),
  ];
}

// Within a class the most doubtful photos come first, since the mistakes are among those.
function groups(items) {
  const [UNKNOWN, WAITING] = [0, 1];
  const byLabel = Map.groupBy(items, ({ label, unknown }) => (unknown ? UNKNOWN : (label ?? WAITING)));
  const names = {
    [UNKNOWN]: "None of these",
    [WAITING]: canClassify() ? "Waiting for an answer" : "Teach a class to sort these",
  };
  const labels = new Set([
    ...work.classes.map(labelOf),
    ...[...byLabel.keys()].filter((key) => typeof key === "string"),
    UNKNOWN,
    WAITING,
  ]);
  return [...labels]
    .filter((label) => byLabel.has(label))
    .map((label) => {
      const [members, isClass, key] = [byLabel.get(label), typeof label === "string", JSON.stringify(label)];
      const name = isClass ? label : names[label];
      const heading = h(
        "h3",
        null,
        isClass && swatch(colourOf(label)),
        h("span", null, name),
        h("small", null, members.length.toLocaleString("en")),
      );
      return h(
        "section.group",
        { key, "aria-label": name },
        heading,
        gallery(key, members, 15, (item) => tile(item, false)),
      );
    });
}

function tile({ photo, label, probability, unknown, isTaught }, withLabel) {
  const verdict = isTaught ? "✓ taught" : unknown ? "unknown" : label && percent(probability);
  const props = {
    key: photo.key,
    class: "tile",
    title: photo.name,
    "aria-label": [photo.name, !unknown && label, verdict].filter(Boolean).join(", "),
    "data-changed": answers.changed.has(photo),
    style: { "--colour": label && !unknown ? colourOf(label) : "transparent", "--share": percent(probability ?? 0) },
  };
  const caption = label && h("span.caption", null, withLabel && !unknown && h("b", null, label), verdict);
  return button([picture(photo), caption], () => showPhoto(photo), props);
}
