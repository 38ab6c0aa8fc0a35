// The top of the page: saving, opening and downloading, and the progress of photos that are being read.

import { discard, earlierDrafts, isWorthKeeping, restore, startDraft } from "../drafts.js";
import { cancel, job } from "../intake.js";
import { h } from "../render.js";
import { downloadAnswers } from "../sheets.js";
import { counted, guarded, notify, redraw, state } from "../state.js";
import { downloadStored, listStored, open, remove, rename, save } from "../stored.js";
import { allPhotos, changed, work } from "../work.js";
import { button, closeDialog, dialog, showDialog } from "./parts.js";

export function title() {
  const { backbone, trained, base_classes: known } = state.model ?? {};
  const training = trained ? `trained on ${counted(known.length, "class", "classes")}` : "no training";
  return h(
    "div.title",
    null,
    h("h1", null, "feature-hallucinator"),
    state.model && h("small", null, `${backbone ?? "Imported vectors, which take no photos"} · ${training}`),
  );
}

export function toolbar() {
  const onsubmit = guarded((event) => {
    event.preventDefault();
    return save();
  });
  const oninput = ({ target }) => {
    work.name = target.value;
    changed({ soon: true });
  };
  const startAnew = () => {
    cancel();
    startDraft();
    notify("Started anew. Your earlier work is under Open.");
  };
  return h(
    "form.row.toolbar",
    { onsubmit },
    h("input.grow", {
      "aria-label": "Classifier name",
      placeholder: "Name your classifier",
      maxlength: 128,
      value: work.name,
      oninput,
    }),
    h("button.primary", null, work.opened && !work.unsaved ? "Saved" : "Save"),
    button("Download", showDownloads),
    button("Open", showStored),
    button("New", startAnew),
  );
}

export function progress() {
  if (!job) return null;
  const text = `Reading photos: ${job.done.toLocaleString("en")} of ${job.total.toLocaleString("en")}`;
  return h(
    "div.row.progress",
    null,
    h("span", null, text),
    h("progress.grow", { max: job.total, value: job.done, "aria-label": "Reading photos" }),
    button("Cancel", cancel),
  );
}

function showDownloads() {
  const row = (label, about, run) =>
    h(
      "li.row",
      null,
      h("div.grow", null, h("strong", null, label), h("small", null, about)),
      button("Download", run, { "aria-label": `Download ${label}` }),
    );
  const rows = () => [
    row("Answers", "A CSV file with a row for each photo of the heap, for a spreadsheet.", downloadAnswers),
    row("Classifier", "For the command line and Python. It holds a thumbnail of each example.", () =>
      downloadStored("file", ".safetensors"),
    ),
    row("ONNX file", "The whole classifier in one file, for a programmer to build into a product.", () =>
      downloadStored("onnx", ".onnx"),
    ),
  ];
  showDialog(() => dialog("Download", {}, h("ul", null, rows())));
}

async function showStored() {
  let stored, drafts;
  const list = async () => {
    [stored, drafts] = await Promise.all([listStored(), earlierDrafts()]);
    drafts = drafts.filter(isWorthKeeping);
    redraw();
  };
  const thenList = (action) => () => action().finally(list);
  const thenClose = (action) => () => action().then(closeDialog);
  const row = (name, about, ...buttons) =>
    h("li.row", { "aria-label": name }, h("div.grow", null, h("strong", null, name), h("small", null, about)), buttons);

  function storedRow(summary) {
    const { name, labels, usable } = summary;
    const askName = async () => {
      const wanted = prompt(`A new name for “${name}”`, name)?.trim();
      if (wanted && wanted !== name) await rename(summary, wanted);
    };
    const askDelete = async () =>
      confirm(`Delete “${name}” for everyone who uses this service? That cannot be undone.`) && remove(summary);
    const about = usable
      ? counted(labels.length, "class", "classes")
      : "Made with another backbone. Start the service with that one to open it.";
    return row(
      name,
      about,
      button(
        "Open",
        thenClose(() => open(name)),
        { disabled: !usable },
      ),
      button("Rename", thenList(askName)),
      button("Delete", thenList(askDelete)),
    );
  }

  function draftRow(draft) {
    const about = `${counted(new Set(allPhotos(draft.work)).size, "photo")}, ${new Date(draft.time).toLocaleString()}`;
    const carryOn = () => {
      cancel();
      return restore(draft);
    };
    const askDiscard = async () => confirm("Discard this unsaved work?") && discard(draft);
    return row(
      draft.work.name || "Unnamed work",
      about,
      button("Continue", thenClose(carryOn)),
      button("Discard", thenList(askDiscard)),
    );
  }

  await list();
  showDialog(() =>
    dialog(
      "Open",
      {},
      h("h3", null, "Saved classifiers"),
      stored.length ? h("ul", null, stored.map(storedRow)) : h("small", null, "None has been saved yet."),
      drafts.length > 0 && [h("h3", null, "Earlier work in this browser"), h("ul", null, drafts.map(draftRow))],
    ),
  );
}
