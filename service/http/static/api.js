// Calls to the service. Paths are relative, so the page also works under a proxy's prefix.

export class ApiError extends Error {
  constructor(status, detail) {
    super(detail);
    this.status = status;
  }
}

export function useKey(key) {
  sessionStorage.setItem("key", key);
}

export async function call(method, path, body, conditions = {}) {
  const key = sessionStorage.getItem("key");
  const headers = key ? { ...conditions, Authorization: `Bearer ${key}` } : { ...conditions };
  if (body && !(body instanceof FormData)) {
    headers["Content-Type"] = "application/json";
    body = JSON.stringify(body);
  }
  const response = await fetch(path, { method, headers, body, cache: "no-store" });
  if (response.ok) return response.json();
  const { detail } = await response.json().catch(() => ({ detail: `The service answered ${response.status}` }));
  throw new ApiError(response.status, detail);
}

// A photo is embedded once, when it is added; every later request sends its vector.
export async function embed(file) {
  const form = new FormData();
  form.append("images", file);
  const { features } = await call("POST", "embed", form);
  return { vector: features[0], url: URL.createObjectURL(file), name: file.name };
}
