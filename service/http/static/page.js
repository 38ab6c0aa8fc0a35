// The page's state and what each control does.

import { call, embed, useKey } from "./api.js";
import { ClassCard } from "./class-card.js";
import { acceptFiles, element, find, fromTemplate, thumbnail } from "./dom.js";
import { drawPlot } from "./plot.js";

const COLOURS = ["#4f46e5", "#e8710a", "#0d9488", "#db2777", "#65a30d", "#0284c7", "#9333ea", "#ca8a04"];
const BASE_COLOUR = "#8b8fa3";
const MOST_PLOTTED = 50;

let model;
let cards = [];
let queries = [];
let cardsMade = 0;
let heap; // The unlabelled vectors of the classifier that was opened, which the page keeps but does not show.
let opened = null; // The summary of the stored classifier that the cards show, as last opened or saved.
let saved; // The cards as they were then, to tell whether anything would be lost.
let queue = Promise.resolve();

function notify(message, isError = false) {
  Object.assign(find("#notice"), { textContent: message, hidden: !message, className: isError ? "error" : "" });
}

// Actions run one after another, so that Classify sees every photo dropped before it.
function act(action) {
  queue = queue.then(async () => {
    notify("");
    document.body.classList.add("busy");
    try {
      await action();
    } catch (error) {
      if (error.status === 401) find("#key-form").hidden = false;
      notify(error.status === 401 ? "Enter this service's API key" : error.message, true);
    }
    document.body.classList.remove("busy");
  });
}

// One unreadable photo is named, and the others are kept.
async function embedEach(files, onPhoto) {
  const faults = [];
  for (const file of files) await embed(file).then(onPhoto, (error) => faults.push(error.message));
  if (faults.length) throw new Error(faults.join("; "));
}

function addCard(evidence) {
  const card = new ClassCard(model, COLOURS[cardsMade++ % COLOURS.length], evidence);
  acceptFiles(card.node, (files) => act(() => embedEach(files, (photo) => card.addPhoto(photo))));
  find(".remove", card.node).onclick = () => {
    cards = cards.filter((other) => other !== card);
    card.node.remove();
  };
  cards.push(card);
  find("#classes").append(card.node);
  return card;
}

const colourOf = (label) => cards.find((card) => card.label === label)?.colour ?? BASE_COLOUR;

function fitRequest() {
  const classes = cards.map((card) => card.evidence).filter(Boolean);
  const includeBase = find("#include-base").checked;
  if (!classes.length && !includeBase) throw new Error("Add a class first");
  return { classes, include_base: includeBase, n_synthetic: opened?.n_synthetic, seed: opened?.seed, unlabelled: heap };
}

const snapshot = () => JSON.stringify(cards.map((card) => card.contents).filter(Boolean));

const hasUnsavedWork = () => saved !== undefined && snapshot() !== saved;

function pathOf(name) {
  // The browser would resolve these two, and ask for another path.
  if (["", ".", ".."].includes(name)) throw new Error(`A classifier cannot be called “${name}”`);
  return `classifiers/${encodeURIComponent(name)}`;
}

const unchangedSince = (summary) => (summary ? { "If-Match": `"${summary.revision}"` } : { "If-None-Match": "*" });

function rank({ label, probability }) {
  const bar = element("div", { className: "bar" });
  bar.style.setProperty("--colour", colourOf(label));
  bar.style.setProperty("--share", `${100 * probability}%`);
  const percent = element("span", {}, `${Math.round(100 * probability)}%`);
  return element("div", { className: "rank" }, element("span", { title: label }, label), bar, percent);
}

function showQueries(predictions = []) {
  find("#figure").hidden = true;
  const rows = queries.map((photo, number) => {
    const row = fromTemplate("result-row");
    const remove = () => act(() => {
      const kept = (_, other) => queries[other] !== photo;
      predictions = predictions.filter(kept);
      queries = queries.filter(kept);
      showQueries(predictions);
    });
    find(".number", row).textContent = number + 1;
    find(".number", row).after(thumbnail(photo, remove));
    find(".unknown", row).hidden = !predictions[number]?.unknown;
    find(".ranking", row).append(...(predictions[number]?.top ?? []).map(rank));
    return row;
  });
  find("#results").replaceChildren(...rows);
}

async function classify() {
  const request = fitRequest();
  if (!queries.length) throw new Error("Add a photo to classify");
  const samples = { features: queries.map((photo) => photo.vector) };
  showQueries((await call("POST", "classify", { ...request, queries: samples, top_k: 3 })).predictions);
  if (request.classes.length && request.classes.length <= MOST_PLOTTED) {
    drawPlot(find("#plot"), await call("POST", "plot", { classes: request.classes, queries: samples }), colourOf);
    find("#figure").hidden = false;
  }
}

async function listSaved() {
  const { classifiers } = await call("GET", "classifiers");
  const options = classifiers.map(({ name, usable }) => Object.assign(new Option(name, name), { disabled: !usable }));
  find("#saved").replaceChildren(new Option("Open…", ""), ...options);
}

// Base classes have no cards, so the page cannot keep a choice among them that was made through the API.
function hasOtherBaseClasses({ include_base, labels, classes }) {
  const usual = new Set([...model.base_classes, ...classes.map(({ label }) => label)].map((label) => label.normalize()));
  return include_base && (labels.length !== usual.size || labels.some((label) => !usual.has(label.normalize())));
}

// Nothing that this tab has not seen is replaced without asking.
async function save() {
  const name = find("#name").value.trim().normalize();
  const [path, request, sent] = [pathOf(name), fitRequest(), snapshot()];
  let seen = opened?.name === name ? opened : null;
  if (seen && request.include_base && hasOtherBaseClasses(seen)) {
    if (!confirm(`“${name}” has other base classes than the model. Replace them with the model's?`)) {
      throw new Error(`Not saved. Choose another name to keep “${name}” as it is`);
    }
  }
  for (;;) {
    try {
      opened = await call("PUT", path, request, unchangedSince(seen));
      break;
    } catch (error) {
      if (error.status !== 412) throw error;
    }
    const current = await call("GET", path).catch((error) => (error.status === 404 ? null : Promise.reject(error)));
    const fate = seen ? `has been ${current ? "changed" : "deleted"} elsewhere since you opened it` : "already exists";
    if (!confirm(`“${name}” ${fate}. Replace it with the classes on this page?`)) {
      throw new Error(`Not saved: “${name}” ${fate}. Choose another name to keep both`);
    }
    seen = current;
  }
  saved = sent;
  await listSaved();
  notify(`Saved “${name}”`);
}

async function open(name) {
  find("#saved").value = "";
  if (hasUnsavedWork() && !confirm(`Open “${name}”, and lose the changes on this page?`)) return;
  // The summary comes first: if a write falls between the two, the revision is the older one, and saving asks.
  const summary = await call("GET", pathOf(name));
  const { classes, unlabelled } = await call("GET", `${pathOf(name)}/classes`);
  [opened, heap] = [summary, unlabelled];
  replaceCards(classes);
  find("#include-base").checked = summary.include_base;
  find("#name").value = name;
  showQueries();
}

function replaceCards(classes) {
  [cards, cardsMade] = [[], 0];
  find("#classes").replaceChildren();
  classes.forEach((evidence) => addCard(evidence));
  saved = snapshot();
}

async function start() {
  model = await call("GET", "model");
  const known = model.base_classes.length;
  const state = model.trained ? `built on ${known} classes` : "no training";
  find("#model").textContent = `${model.backbone ?? "Imported vectors, which take no photos"} · ${state}`;
  find("#key-form").hidden = true;
  find("#base").hidden = !known;
  find("#base span").textContent = `Include the model's ${known} classes`;
  if (!cards.length) replaceCards([{}, {}]);
  await listSaved();
}

function onSubmit(selector, action) {
  find(selector).onsubmit = (event) => {
    event.preventDefault();
    act(action);
  };
}

onSubmit("#store", save);
onSubmit("#key-form", () => {
  useKey(find("#key").value.trim());
  return start();
});
find("#add-class").onclick = () => model && find(".label", addCard().node).focus();
find("#classify").onclick = () => act(classify);
find("#saved").onchange = ({ target: { value } }) => value && act(() => open(value));
acceptFiles(find("#queries"), (files) => act(() => embedEach(files, (photo) => {
  queries.push(photo);
  showQueries();
})));
// A photo dropped beside a card would otherwise replace the page, and the work on it.
window.ondragover = window.ondrop = (event) => event.preventDefault();
window.onbeforeunload = (event) => {
  if (hasUnsavedWork()) event.preventDefault();
};
act(start);
