// The work as requests, and the service's answers to them. They are asked for again after every change.

import { call, checkModel, formOf } from "./api.js";
import { job } from "./intake.js";
import { counted, redraw, state } from "./state.js";
import { hasEvidence, labelOf, onChange, work } from "./work.js";

const MOST_LEARNT_FROM = 600; // Learning from more of the heap would make a correction wait.
const MOST_PLOTTED = 50;
const PICKS = 12;

export const answers = {
  predictions: new Map(),
  changed: new Set(),
  toLabel: [],
  score: null,
  plot: null,
  problem: null,
  busy: false,
};

let running = null; // The controller of the request in progress.
let timer = null;
let isBehind = false;

export const canClassify = () => work.includesBase || work.classes.some(hasEvidence);

// Ask again now, or with `soon` when things have settled: a request that is under way is then left to finish.
export function refresh({ soon = false } = {}) {
  isBehind = answers.busy = true;
  if (!soon) ask();
  else if (!running) timer ??= setTimeout(ask, job ? 1500 : 300);
}

onChange(refresh);

async function ask() {
  timer = clearTimeout(timer) ?? null;
  running?.abort();
  const own = (running = new AbortController());
  isBehind = false;
  let found;
  try {
    await checkModel();
    found = { problem: null, ...(await { score, plot, results: classify, next: classify }[state.tab](own.signal)) };
  } catch (error) {
    found = { problem: error.message };
  }
  if (running !== own) return;
  running = null;
  Object.assign(answers, found, { busy: false });
  if (isBehind) refresh({ soon: true });
  redraw();
}

export async function classify(signal) {
  const [heap, predictions, changed] = [[...work.heap], new Map(), new Set()];
  if (!heap.length || !canClassify()) return { predictions, changed, toLabel: [] };
  const keys = new Map(work.classes.map((each) => [labelOf(each), each.key])); // A class that is renamed is the same one.
  const fields = { top_k: 5, to_label: state.tab === "next" ? PICKS : null };
  const reply = await send("POST", "classify", { fields, vectors: { queries: heap }, signal });
  heap.forEach((photo, row) => {
    const [before, now] = [answers.predictions.get(photo), reply.predictions[row]];
    now.group = now.unknown ? null : (keys.get(now.label) ?? now.label);
    predictions.set(photo, now);
    if (before && !job && before.group !== now.group) changed.add(photo);
  });
  return { predictions, changed, toLabel: (reply.to_label ?? []).map((row) => heap[row]) };
}

async function score(signal) {
  const photos = work.classes.flatMap((each) => each.photos);
  if (work.classes.filter((each) => each.photos.length > 1).length < 2) return { score: null };
  const found = await send("POST", "score", { fields: { curve: true }, details: ({ key }) => ({ name: key }), signal });
  const byKey = new Map(photos.map((photo) => [photo.key, photo]));
  for (const each of [...found.mistakes, ...found.suspect_labels]) each.photo = byKey.get(each.path);
  return { score: found };
}

async function plot(signal) {
  const classes = requestClasses();
  if (!classes.length || classes.length > MOST_PLOTTED) return { plot: null };
  const heap = thinned(work.heap, 300);
  return { plot: { ...(await call("POST", "plot", formOf({ classes }, { queries: heap }), { signal })), heap } };
}

// A request that fits the work's classifier. `details` gives what to say of each example besides its vector.
export async function send(method, path, { fields = {}, vectors = {}, details, ...options }) {
  const classes = requestClasses(details);
  const shares = work.classes
    .filter((each) => each.share && hasEvidence(each))
    .map((each) => [labelOf(each), shareOf(each)]);
  const frequencies = Object.fromEntries([...Object.entries(work.includesBase ? work.baseShares : {}), ...shares]);
  const { n_synthetic, seed } = work.opened ?? {};
  const unlabelled = work.learnsFromHeap ? [...work.storedHeap, ...thinned(work.heap, MOST_LEARNT_FROM)] : [];
  const form = formOf(
    { classes, include_base: work.includesBase, frequencies, n_synthetic, seed, ...fields },
    { unlabelled, ...vectors },
  );
  return call(method, path, form, options).catch((error) => {
    // The service names a class by its place in the request.
    error.message = error.message.replace(/^classes\[(\d+)\]\S*/, (_, row) => `Class “${classes[row].label}”`);
    throw error;
  });
}

function requestClasses(details) {
  const taught = work.classes.filter(hasEvidence);
  for (const each of taught) {
    const fault = faultOf(each, taught);
    if (fault) throw new Error(fault);
  }
  return taught.map((each) => ({
    label: labelOf(each),
    features: each.photos.map((photo) => Array.from(photo.vector)),
    examples: details && each.photos.map(details),
    attributes: each.attributes,
    description: each.description,
  }));
}

// Why a class cannot be used as it stands, and what to do. Nothing is ever left out to make it fit.
function faultOf(each, taught) {
  const [label, { accepts, attribute_names: columns }, given] = [
    labelOf(each),
    state.model,
    Object.keys(each.attributes),
  ];
  if (!label) return "One class has no name. Give it one.";
  if (taught.some((other) => other !== each && labelOf(other) === label))
    return `Two classes are called “${label}”. Rename one.`;
  if (each.share && !(shareOf(each) > 0)) return `How common “${label}” is must be a percentage above 0.`;
  if (!each.share && taught.reduce((sum, other) => sum + shareOf(other), 0) > 0.999999) {
    return `The other classes add up to 100%. Lower one of them, or say how common “${label}” is.`;
  }
  const remedy = `Start the service with ${work.opened?.model?.name ? `the model “${work.opened.model.name}”` : "a model that can"}, or clear them.`;
  if (each.description.trim() && !accepts.includes("description"))
    return `This model cannot read the words of “${label}”. ${remedy}`;
  if (given.some((name) => !columns.includes(name)))
    return `This model cannot use the attributes of “${label}”. ${remedy}`;
  const missing = given.length && columns.length - given.length;
  return missing ? `“${label}” lacks ${counted(missing, "attribute")}. Fill them all in, or clear them.` : null;
}

const shareOf = (each) => each.share.replace(",", ".") / 100;

function thinned(photos, most) {
  return photos.length <= most
    ? photos
    : Array.from({ length: most }, (_, at) => photos[Math.floor((at * photos.length) / most)]);
}
