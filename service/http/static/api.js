// Calls to the service. Paths are relative, so the page also works under a proxy's prefix.

import { redraw, state } from "./state.js";

const UNREACHABLE =
  "The service cannot be reached. Your work is kept in this browser: start the service, and try again.";

export const useKey = (key) => sessionStorage.setItem("key", key);

// Resolves to a successful response. An error has the reply's `status`, if there was one.
export async function request(method, path, body, { headers = {}, signal } = {}) {
  const key = sessionStorage.getItem("key");
  if (key) headers = { ...headers, Authorization: `Bearer ${key}` };
  if (body && !(body instanceof FormData)) {
    [headers, body] = [{ ...headers, "Content-Type": "application/json" }, JSON.stringify(body)];
  }
  const response = await fetch(path, { method, headers, body, signal, cache: "no-store" }).catch((error) => {
    throw signal?.aborted ? error : new Error(UNREACHABLE);
  });
  if (response.ok) return response;
  const { status } = response;
  if (status === 401) redraw({ needsKey: true });
  const { detail } = await response.json().catch(() => ({ detail: `The service answered ${status}. Try again.` }));
  throw Object.assign(new Error(status === 401 ? "Enter this service's API key." : detail), { status });
}

export const call = async (...given) => (await request(...given)).json();

// The service may have been started again with another backbone, to which this page's vectors mean nothing.
export async function checkModel() {
  const model = await call("GET", "model");
  if (state.model && backboneOf(model) !== backboneOf(state.model)) {
    throw new Error("The service now uses another backbone. Start it as before, or reload the page to begin anew.");
  }
  redraw({ model, needsKey: false });
}

export const backboneOf = (model) => model.fingerprint.split("+")[0];

// A request as a form. `vectors` are lists of photos by field, sent as .npy files, which are far quicker than JSON.
export function formOf(fields, vectors = {}) {
  const form = new FormData();
  for (const [name, value] of Object.entries(fields)) {
    if (value !== null && value !== undefined) form.append(name, JSON.stringify(value));
  }
  for (const [name, photos] of Object.entries(vectors)) if (photos.length) form.append(name, npy(photos));
  return form;
}

function npy(photos) {
  const shape = `(${photos.length}, ${photos[0].vector.length})`;
  const header = `${`{'descr': '<f4', 'fortran_order': False, 'shape': ${shape}}`.padEnd(117)}\n`;
  const rows = new Float32Array(photos.length * photos[0].vector.length);
  photos.forEach(({ vector }, row) => rows.set(vector, row * vector.length));
  return new Blob([Uint8Array.of(0x93), "NUMPY", Uint8Array.of(1, 0, header.length, 0), header, rows]);
}
