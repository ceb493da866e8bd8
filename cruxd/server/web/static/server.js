// Every request to the server goes through here, because the cookie alone opens nothing.
//
// A browser sends a cookie to every port of a host, such as a worker's dev server. It keeps
// localStorage for one port alone, so the other half of the session is stored there.

const KEY = "session";

export const hasKey = () => KEY in localStorage;
export const keepKey = (key) => localStorage.setItem(KEY, key);

export function request(address, { headers, seconds = 30, stop = new AbortController(), ...rest } = {}) {
  if (seconds) setTimeout(() => stop.abort(), seconds * 1000);
  headers = { "Crux-Session": localStorage.getItem(KEY) ?? "", ...headers };
  return fetch(address, { headers, signal: stop.signal, ...rest });
}

// Resolves to the reply, to `{error}` for a refusal, or to null if no reply came.
export async function ask(address, options) {
  try {
    const reply = await request(address, { headers: { Accept: "application/json" }, ...options });
    return await reply.json();
  } catch {
    return null;
  }
}

export async function html(address) {
  const reply = await request(address);
  const page = new DOMParser().parseFromString(await reply.text(), "text/html");
  return { page, status: reply.status };
}
