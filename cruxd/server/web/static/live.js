// Listens for the server's word that something has changed, and says so when the server is silent.

import { clock, isSignedIn, refresh } from "./screen.js";
import { request } from "./server.js";

// The stream speaks every five seconds. A frozen server, or a change of network, gives no error.
const SILENCE = 12_000;
const notice = document.getElementById("notice");
let stream, timer, looking, stale;
let heardAt = new Date();

export async function listen() {
  stream?.abort();
  clearTimeout(timer);
  if (document.hidden) return; // A browser has only six connections to share among its tabs.
  const stop = (stream = new AbortController());
  const expectWord = () => {
    clearTimeout(timer);
    timer = setTimeout(() => stop.abort(), SILENCE);
  };
  try {
    expectWord();
    const reply = await request("/live", { stop, seconds: 0 });
    if (reply.status === 401) {
      clearTimeout(timer);
      return look();
    }
    const reader = reply.body.getReader();
    for (let chunk; reply.ok && !(chunk = await reader.read()).done; ) {
      expectWord();
      heardAt = new Date();
      if (notice.textContent || new TextDecoder().decode(chunk.value).includes("!")) look();
    }
    if (reply.ok) look(); // The server also ends the stream when the session has ended.
    else warn();
  } catch {
    if (stop === stream && !document.hidden) warn();
  }
  if (stop !== stream) return;
  clearTimeout(timer);
  timer = setTimeout(listen, 1500);
}

// One fetch at a time, and one more if anything happened during it.
export function look() {
  stale = true;
  looking ??= (async () => {
    while (stale) {
      stale = false;
      await refresh().catch(warn);
    }
    looking = null;
  })();
  return looking;
}

function warn() {
  notice.textContent = `The server is out of reach. This is how things stood at ${clock(heardAt)}.`;
  document.body.classList.add("stale");
}

addEventListener("unanswered", warn);
addEventListener("shown", () => {
  notice.textContent = "";
  document.body.classList.remove("stale");
});
addEventListener("visibilitychange", () => (isSignedIn() || notice.textContent) && listen());
