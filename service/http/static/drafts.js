// Keeping the work in the browser, so that neither a reload nor a closed tab loses it.
//
// Each visit writes a draft of its own, so two tabs never write the same one. Photos are stored apart, once each.

import { backboneOf } from "./api.js";
import { complain, state } from "./state.js";
import { allPhotos, begin, hasEvidence, onChange, work } from "./work.js";

const MOST_DRAFTS = 12;

let database;
let id; // Of the draft that this visit writes.
let replaced; // The id of the draft that it continues, which goes once this one is written.
let timer = null;

const done = (request) =>
  new Promise((resolve, reject) => {
    request.onsuccess = () => resolve(request.result);
    request.onerror = () => reject(request.error);
  });

const stores = (mode) => {
  const transaction = database.transaction(["drafts", "photos"], mode);
  return [transaction.objectStore("drafts"), transaction.objectStore("photos"), transaction];
};

// The same work with `change` applied to each of its lists of photos.
const mapPhotos = (from, change) => ({
  ...from,
  classes: from.classes.map((each) => ({ ...each, photos: change(each.photos) })),
  heap: change(from.heap),
  storedHeap: change(from.storedHeap),
});

// Carry on with this tab's draft. A new tab starts from a copy of the latest.
export async function resume() {
  try {
    const opening = indexedDB.open("feature-hallucinator");
    opening.onupgradeneeded = () => {
      for (const name of ["drafts", "photos"]) opening.result.createObjectStore(name);
    };
    database = await done(opening);
    await tidy();
    const [drafts, own] = [await earlierDrafts(), sessionStorage.getItem("draft")];
    const draft = own ? drafts.find((each) => each.id === own) : drafts[0];
    await (draft ? restore(draft) : startDraft());
    // A tab that was duplicated has the other's session, and must not take that one's draft for its own.
    if (performance.getEntriesByType("navigation")[0]?.type !== "reload") sessionStorage.removeItem("wrote");
    if (draft && draft.id === sessionStorage.getItem("wrote")) replaced = draft.id;
    onChange(({ soon }) => (soon ? (timer ??= setTimeout(write, 200)) : write()));
    window.onpagehide = () => timer && write();
  } catch {
    begin();
    warn();
  }
}

// Drafts for this backbone that hold anything, the latest first.
export async function earlierDrafts() {
  const drafts = database ? await done(stores("readonly")[0].getAll()) : [];
  const usable = drafts.filter(
    (each) => ![id, replaced].includes(each.id) && each.backbone === backboneOf(state.model),
  );
  return usable.sort((one, other) => other.time - one.time);
}

export async function restore(draft) {
  const [photos, keys] = [stores("readonly")[1], [...new Set(allPhotos(draft.work))]];
  const found = await Promise.all(keys.map((key) => done(photos.get([draft.backbone, key]))));
  const byKey = new Map(found.filter(Boolean).map((photo) => [photo.key, photo]));
  startDraft(mapPhotos(draft.work, (list) => list.flatMap((key) => byKey.get(key) ?? [])));
  sessionStorage.setItem("draft", draft.id);
}

export async function discard(draft) {
  await done(stores("readwrite")[0].delete(draft.id));
  await tidy();
}

// Show other work. What was shown stays behind as a draft.
export function startDraft(given) {
  if (timer) write();
  [id, replaced] = [`${Date.now()}-${Math.random()}`, null];
  sessionStorage.setItem("draft", id);
  begin(given);
}

function write() {
  timer = clearTimeout(timer) ?? null;
  const [drafts, photos, transaction] = stores("readwrite");
  const [backbone, held] = [backboneOf(state.model), allPhotos()];
  const draft = { id, backbone, time: Date.now(), work: mapPhotos(work, (list) => list.map((photo) => photo.key)) };
  const isEmpty = !held.length && !work.classes.some(hasEvidence) && !work.includesBase;
  // Only photos that the stored draft lists are sure to be there: another tab may have tidied the others away.
  drafts.get(id).onsuccess = ({ target: { result } }) => {
    const stored = new Set(result ? allPhotos(result.work) : []);
    for (const photo of held) if (!stored.has(photo.key)) photos.put(photo, [backbone, photo.key]);
  };
  if (isEmpty) drafts.delete(id);
  else drafts.put(draft, id);
  if (replaced) drafts.delete(replaced);
  transaction.onabort = warn;
  sessionStorage.setItem("wrote", id);
  sessionStorage.setItem("draft", id);
}

// Whether a draft holds anything that the service does not.
export const isWorthKeeping = ({ work }) => work.unsaved || work.heap.length > 0;

// Drop the oldest drafts, those that are saved first, and the photos that no draft has.
async function tidy() {
  const [drafts, photos] = stores("readwrite");
  const rank = (draft) => (draft.id === sessionStorage.getItem("draft") ? 2 : Number(isWorthKeeping(draft)));
  const latest = (await done(drafts.getAll())).sort((one, other) => rank(other) - rank(one) || other.time - one.time);
  for (const old of latest.splice(MOST_DRAFTS)) drafts.delete(old.id);
  const wanted = new Set(latest.flatMap((draft) => allPhotos(draft.work).map((key) => `${[draft.backbone, key]}`)));
  for (const key of await done(photos.getAllKeys())) if (!wanted.has(`${key}`)) photos.delete(key);
}

function warn() {
  complain("This browser cannot keep your work, perhaps for lack of space. Save it before you leave the page.");
  window.onbeforeunload = (event) => void (work.unsaved && event.preventDefault());
}
