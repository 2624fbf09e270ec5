export const byId = (id) => document.getElementById(id);

// Children that are strings become text nodes. Nothing on this page is ever parsed as HTML.
export function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

export async function api(method, path, body) {
  const response = await fetch(`api/${path}`, {
    method,
    headers: { "content-type": "application/json" },
    body: body && JSON.stringify(body),
  });
  if (response.ok) return response;
  throw new Error((await response.json().catch(() => ({}))).error ?? response.statusText);
}

export const json = async (...request) => (await api(...request)).json();

// A handler whose failure is shown.
export function reporting(handler) {
  return async (event) => {
    event?.preventDefault();
    byId("problem").textContent = "";
    try {
      await handler(event);
    } catch (error) {
      byId("problem").textContent = error.message;
    }
  };
}

export function placeOf({ source, metadata }) {
  const numbers = ["page", "row"].filter((key) => metadata[key] != null).map((key) => `${key} ${metadata[key]}`);
  return [source.split(/[\\/]/).pop() || source, ...numbers, metadata.heading].filter(Boolean).join(" · ");
}
