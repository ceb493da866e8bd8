// Fetches the screen that the address names, and keeps what is shown in step with it.
// The event `shown` follows each change, so that the other scripts can see to new elements.

import { morph } from "./morph.js";
import { html } from "./server.js";
import { guardTaps } from "./taps.js";

const screen = document.getElementById("screen");
const here = () => location.pathname + location.search;
const folds = new Map(); // whether the reader has left each <details> open
let shownAddress, opening;
let visits = 0; // A reply is dropped if the reader has gone elsewhere since it was asked for.

export const isSignedIn = () => Boolean(document.getElementById("pages"));

export function go(address, { replace = false } = {}) {
  keepPlace();
  history[replace ? "replaceState" : "pushState"](null, "", address);
  return open();
}

export const open = () => (opening = load(++visits));

async function load(visit) {
  shownAddress = null;
  screen.setAttribute("aria-busy", "true");
  const fresh = await fetched(here()).catch(() => null);
  if (visit !== visits) return;
  if (!fresh) return dispatchEvent(new Event("unanswered"));
  shownAddress = here();
  folds.clear();
  screen.removeAttribute("aria-busy");
  guardTaps(() => {
    screen.replaceChildren(...fresh.content.childNodes);
    reveal();
    arrive();
  });
}

export function reveal() {
  screen.hidden = false;
  dispatchEvent(new Event("shown"));
}

// Throws if the server does not answer. A screen may name a cheaper address to be updated from.
export async function refresh() {
  await opening;
  if (!shownAddress) return open(); // The screen itself has yet to arrive.
  const source = screen.querySelector("[data-updates]")?.dataset.updates ?? here();
  const visit = visits;
  const fresh = await fetched(source);
  if (visit !== visits) return;
  if (fresh.status === 401) return isSignedIn() && open();
  if (fresh.status >= 500) throw new Error("The server is in trouble.");
  const typing = document.activeElement.matches("textarea, input") && document.activeElement;
  const top = typing && typing.getBoundingClientRect().top;
  for (const fold of fresh.content.querySelectorAll("details[id]")) {
    fold.open = folds.get(fold.id) ?? fold.open;
  }
  guardTaps(() => {
    morph(screen, fresh.content);
    reveal();
    // News above the box that is being typed in must not push it off the screen.
    if (typing?.isConnected) scrollBy(0, typing.getBoundingClientRect().top - top);
  });
}

async function fetched(address) {
  const { page, status } = await html(address);
  const content = page.getElementById("screen");
  if (!content) throw new Error("A proxy answered in the server's place.");
  // After an upgrade, the new screens need the new scripts.
  if (content.dataset.version !== screen.dataset.version) location.reload();
  content.hidden = false;
  localise(content);
  document.title = page.title;
  return { content, status };
}

function localise(content) {
  for (const time of content.querySelectorAll("[datetime]")) {
    const moment = new Date(time.getAttribute("datetime"));
    time.setAttribute("title", moment.toLocaleString());
    if ("clock" in time.dataset) time.textContent = clock(moment, time.dataset.clock);
  }
}

export function clock(moment, detail) {
  const time = { hour: "numeric", minute: "2-digit" };
  const isToday = moment.toDateString() === new Date().toDateString();
  const isFar = Math.abs(moment - Date.now()) > 6 * 86_400_000;
  const day = isFar ? { day: "numeric", month: "short" } : { weekday: "short" };
  if (detail === "day") return moment.toLocaleString([], { weekday: "short", hour: "numeric" });
  return moment.toLocaleString([], isToday || detail === "time" ? time : { ...day, ...time });
}

function arrive() {
  const named = document.getElementById(location.hash.slice(1));
  // A thread opens at its last report, message or need, if that is below the first screen.
  const last = [...screen.querySelectorAll("#posts :is(.ending, .mine), #posts ~ .need")].at(-1);
  scrollTo(0, history.state?.scroll ?? 0);
  screen.querySelector("main").focus({ preventScroll: true });
  if (history.state) return;
  if (named) named.scrollIntoView();
  else if (last?.offsetTop > innerHeight * 0.7) last.scrollIntoView();
}

function keepPlace() {
  if (shownAddress) history.replaceState({ scroll: scrollY }, "");
}

history.scrollRestoration = "manual";
addEventListener("visibilitychange", keepPlace);
addEventListener("popstate", () => here() !== shownAddress && open());
addEventListener("toggle", ({ target }) => folds.set(target.id, target.open), true);
addEventListener("click", (event) => {
  const link = event.target.closest("a[href^='/']");
  if (!link || event.defaultPrevented || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  const address = link.getAttribute("href");
  go(address, { replace: address === here() });
});
