// Saying which class a photo is of: in a dialog over any photo, and one after another under "Label next".

import { answers, canClassify } from "../asking.js";
import { h } from "../render.js";
import { redraw, state } from "../state.js";
import { classOf, hasEvidence, labelOf, removePhoto, teach, work } from "../work.js";
import { button, closeDialog, colourOf, dialog, hint, largePicture, percent, showDialog, swatch } from "./parts.js";

const KEYS = [..."1234567890"];

const skipped = new WeakSet();
let current = null; // It stays on show while new picks arrive, so that a key never labels a photo that was not seen.

// The page's classes keep their keys from photo to photo. Base classes are offered where the photo looks like them.
function labelsFor(photo) {
  const named = work.classes.filter((each) => labelOf(each) && (hasEvidence(each) || !/^Class \d+$/.test(each.label)));
  return [
    ...new Set([...named.map(labelOf), ...(answers.predictions.get(photo)?.top ?? []).map(({ label }) => label)]),
  ];
}

function choices(photo, choose) {
  const [found, taught] = [answers.predictions.get(photo), classOf(photo)];
  const choice = (label, number) => {
    const chance = taught ? 0 : found?.top.find((each) => each.label === label)?.probability;
    const style = { "--colour": colourOf(label), "--share": percent(chance ?? 0) };
    const note = taught && labelOf(taught) === label ? "✓" : chance >= 0.005 && percent(chance);
    const parts = [
      KEYS[number] && h("kbd", null, KEYS[number]),
      swatch(colourOf(label)),
      h("span", null, label),
      h("small", null, note),
    ];
    return button(parts, () => choose(label), { key: label, class: "choice", style });
  };
  const onsubmit = (event) => {
    event.preventDefault();
    const label = event.target.elements.label.value.trim();
    event.target.reset();
    if (label) choose(label);
  };
  const known = [...work.classes.map(labelOf), ...(work.includesBase ? state.model.base_classes : [])];
  return h(
    "div.choices",
    null,
    found?.unknown && !taught && h("p.alert", null, "This looks like none of your classes."),
    labelsFor(photo).map(choice),
    h(
      "form.row",
      { onsubmit },
      h("input.grow", {
        name: "label",
        list: "labels",
        placeholder: "Another or a new class",
        "aria-label": "Another or a new class",
        maxlength: 256,
        autocomplete: "off",
      }),
      h(
        "datalist",
        { id: "labels" },
        known.map((label) => h("option", null, label)),
      ),
      h("button", null, "Teach"),
    ),
  );
}

export const isTyping = (event) => event.target.matches("input:not([type=file], [type=checkbox]), textarea, select");

// Run the action for a key that was pressed by itself, outside any field.
function byKey(event, photo, choose, others) {
  if (isTyping(event) || event.ctrlKey || event.metaKey || event.altKey || event.repeat) return;
  const label = labelsFor(photo)[KEYS.indexOf(event.key)];
  const action = label ? () => choose(label) : others[event.key.toLowerCase()];
  if (action) event.preventDefault();
  action?.();
}

export function showPhoto(photo) {
  const closing = (action) => (label) => {
    closeDialog();
    action(photo, label);
  };
  const [choose, remove] = [closing(teach), closing(removePhoto)];
  showDialog(() =>
    dialog(
      "Which class is this?",
      { onkeydown: (event) => byKey(event, photo, choose, { delete: remove }) },
      h("div.labelling", null, largePicture(photo), choices(photo, choose)),
      h(
        "div.row",
        null,
        button(classOf(photo) ? `Remove from ${classOf(photo).label}` : "Remove from the heap", remove),
      ),
    ),
  );
}

const isOpen = (photo) => work.heap.includes(photo) && !classOf(photo) && !skipped.has(photo);

function skip() {
  skipped.add(current);
  redraw();
}

function chooseNext(label) {
  teach(current, label);
  document.activeElement.closest("form")?.closest("[role=tabpanel]")?.focus();
}

export function onNextKey(event) {
  if (current && isOpen(current)) byKey(event, current, chooseNext, { s: skip });
}

export function nextView() {
  if (!canClassify() || !work.heap.length) {
    return hint(
      "Label what teaches most",
      "Give a class a photo and add a heap. The page then picks the photos that are most worth your time.",
    );
  }
  // When every pick has been skipped, the most doubtful of the rest follow.
  const doubtful = () =>
    [...answers.predictions].sort(([, one], [, other]) => one.probability - other.probability).map(([photo]) => photo);
  if (!current || !isOpen(current))
    current = answers.toLabel.find(isOpen) ?? (answers.busy ? null : doubtful().find(isOpen));
  if (!current)
    return answers.busy ? hint("Choosing photos…") : hint("Nothing is left to label", "Add more photos to the heap.");
  return [
    h("div.labelling", null, largePicture(current), choices(current, chooseNext)),
    h(
      "div.row.spread",
      null,
      button([h("kbd", null, "S"), " Skip"], skip),
      h("small", null, "Press a class's number to teach it, and Ctrl+Z to undo."),
    ),
  ];
}
