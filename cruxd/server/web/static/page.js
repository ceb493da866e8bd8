// Keeps the page current, sends its forms in place, and keeps drafts. The page works without it.

import { morph } from "./morph.js";
import { followProgress } from "./progress.js";

const notice = document.getElementById("notice");
const isLive = document.querySelector("[data-live]") && !document.querySelector("[data-still]");

// Staying current

let stream, retry, looking, stale;

function listen() {
  stream?.close();
  clearTimeout(retry);
  if (document.hidden) return; // a browser has only six connections to share among its tabs
  stream = new EventSource("/live");
  // It speaks every half minute. A phone that changes network loses it without any error.
  stream.onmessage = () => lookAndListenIn(60_000);
  stream.onerror = () => {
    stream.close();
    lookAndListenIn(2000);
  };
}

function lookAndListenIn(milliseconds) {
  clearTimeout(retry);
  retry = setTimeout(listen, milliseconds);
  look();
}

// One fetch at a time, and one more if anything happened during it.
async function look() {
  stale = true;
  if (looking) return;
  looking = true;
  while (stale) {
    stale = false;
    try {
      await refresh();
      notice.textContent = "";
    } catch {
      notice.textContent = "The server is out of reach. Trying again…";
    }
  }
  looking = false;
}

async function refresh() {
  const reply = await fetch(location.href, { signal: AbortSignal.timeout(30_000) });
  if (reply.status === 401) return location.reload();
  if (!reply.ok) throw new Error(reply.statusText);
  const fresh = new DOMParser().parseFromString(await reply.text(), "text/html");
  localise(fresh);
  document.title = fresh.title;
  const typing = document.activeElement.matches("textarea, input") && document.activeElement;
  const top = typing && typing.getBoundingClientRect().top;
  for (const id of ["pages", "main"]) morph(document.getElementById(id), fresh.getElementById(id));
  // News above the box that is being typed in must not push it off the screen.
  if (typing?.isConnected) scrollBy(0, typing.getBoundingClientRect().top - top);
  restoreDrafts();
  followProgress();
}

function localise(page) {
  for (const time of page.querySelectorAll("[datetime]")) {
    const moment = new Date(time.getAttribute("datetime"));
    const weekday = time.dataset.clock === "day" ? "short" : undefined;
    time.setAttribute("title", moment.toLocaleString());
    if ("clock" in time.dataset) {
      time.textContent = moment.toLocaleString([], { weekday, hour: "numeric", minute: "2-digit" });
    }
  }
}

// Drafts, which outlast a reload: a phone discards a tab that is out of sight.

const draftOf = (box) => `draft ${box.form.id}`;

function restoreDrafts() {
  for (const box of document.querySelectorAll("textarea")) {
    const draft = sessionStorage.getItem(draftOf(box));
    if (draft && !box.value) box.value = draft;
  }
}

addEventListener("input", ({ target }) => {
  if (target.matches("textarea")) sessionStorage.setItem(draftOf(target), target.value);
});

// Forms

const sending = new WeakSet();

async function send(form, button) {
  const { key, text } = form.elements;
  const problem = form.querySelector(".problem");
  const sent = text?.value;
  problem.textContent = "";
  let reply;
  try {
    const response = await fetch(form.action, {
      method: "POST",
      headers: { Accept: "application/json" },
      body: new URLSearchParams(new FormData(form, button)),
      signal: AbortSignal.timeout(30_000),
    });
    reply = await response.json();
  } catch {
    reply = { error: "The server did not answer. It is safe to send this again." };
  }
  if (reply.error) {
    problem.textContent = reply.error.replaceAll("`", "");
    return;
  }
  if (text && text.value === sent) {
    text.value = "";
    sessionStorage.removeItem(draftOf(text));
  }
  key.value = crypto.getRandomValues(new Uint32Array(3)).join("-");
  if (reply.location === location.pathname + location.search) await look();
  else location.assign(reply.location);
}

addEventListener("submit", async (event) => {
  const form = event.target;
  if (!isLive || !form.elements.key) return;
  event.preventDefault();
  if (sending.has(form)) return;
  sending.add(form);
  form.ariaBusy = "true";
  await send(form, event.submitter).finally(() => sending.delete(form));
  form.ariaBusy = null;
});

addEventListener("keydown", ({ key, ctrlKey, metaKey, target }) => {
  if (key === "Enter" && (ctrlKey || metaKey) && target.matches("textarea")) {
    target.form.requestSubmit(target.form.querySelector("button"));
  }
});

addEventListener("click", async ({ target }) => {
  if (!target.matches("[data-copy]")) return;
  const command = target.previousElementSibling;
  getSelection().selectAllChildren(command); // over plain HTTP there is no clipboard to write to
  await navigator.clipboard?.writeText(command.textContent);
  if (navigator.clipboard) target.textContent = "Copied";
});

// Arriving

localise(document);
restoreDrafts();
if (isLive) {
  addEventListener("visibilitychange", listen);
  listen();
}
// A thread opens at the start of its last word, if that is below the first screen.
const last = [...document.querySelectorAll("#posts article, #posts ~ .need")].at(-1);
const isFresh = performance.getEntriesByType("navigation")[0]?.type === "navigate";
if (isFresh && !location.hash && last?.offsetTop > innerHeight * 0.7) last.scrollIntoView();
