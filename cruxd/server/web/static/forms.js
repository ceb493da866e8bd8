// Sends each form in place, once, and says what came of it.

import * as drafts from "./drafts.js";
import { listen, look } from "./live.js";
import { go } from "./screen.js";
import { ask, keepKey } from "./server.js";

const UNANSWERED = "The server did not answer. It is safe to send this again.";
const BACK = "The server is back. If this has not arrived, it is safe to send this again.";
const toast = document.getElementById("toast");
const sending = new WeakSet();
let fading;

export function announce(words, seconds = 5) {
  toast.textContent = words;
  clearTimeout(fading);
  fading = setTimeout(() => (toast.textContent = ""), seconds * 1000);
}

export function complain(form, words) {
  form.querySelector(".problem").textContent = words.replaceAll("`", "");
}

async function send(form, button) {
  complain(form, "");
  // Older Safari ignores the button that is passed to FormData, so it is added by hand.
  const body = new URLSearchParams(new FormData(form));
  if (button?.name) body.set(button.name, button.value);
  body.set("timezone", Intl.DateTimeFormat().resolvedOptions().timeZone);
  body.set("key", form.id === "sign-in" ? attempt() : drafts.keyOf(form));
  const sent = drafts.valuesOf(form);
  const reply = await ask(form.getAttribute("action"), { method: "POST", body });
  if (!reply) return complain(form, UNANSWERED);
  if (reply.error) return refused(form, reply.error);
  drafts.finish(form, sent);
  form.closest("details")?.removeAttribute("open");
  if (reply.session) return signIn(reply.session);
  if (reply.signed_out) localStorage.clear();
  if (reply.said) announce(reply.said);
  await (reply.location ? go(reply.location) : look());
}

async function refused(form, why) {
  complain(form, why);
  if (form.id !== "sign-in") await look();
  // A form for a run or a need that has gone is gone too, and the reason must not go with it.
  if (!form.isConnected) announce(why.replaceAll("`", ""), 10);
}

// The server lets the same attempt use its link again, as after a lost reply and a reload.
function attempt() {
  return (localStorage.attempt ??= drafts.randomKey());
}

async function signIn(key) {
  keepKey(key);
  localStorage.removeItem("attempt");
  await go(location.pathname.startsWith("/sign-in/") ? "/" : location.href, { replace: true });
  listen();
}

addEventListener("submit", async (event) => {
  const form = event.target;
  event.preventDefault();
  if (form.method === "get") {
    const given = [...new FormData(form)].filter(([, value]) => value);
    return go(`${form.getAttribute("action")}?${new URLSearchParams(given)}`);
  }
  if (sending.has(form)) return;
  if (form.dataset.uploads) return complain(form, "A file is still uploading. Send when it is listed.");
  sending.add(form);
  form.setAttribute("aria-busy", "true");
  await send(form, event.submitter).finally(() => sending.delete(form));
  form.removeAttribute("aria-busy");
});

addEventListener("shown", () => {
  for (const problem of document.querySelectorAll(".problem")) {
    if (problem.textContent === UNANSWERED) problem.textContent = BACK;
  }
});

addEventListener("input", ({ target }) => {
  if (target.form?.method === "post") complain(target.form, "");
});

addEventListener("change", ({ target }) => {
  if (target.matches("form[role=search] select")) target.form.querySelector("button").click();
});

addEventListener("keydown", ({ key, ctrlKey, metaKey, target }) => {
  if (key === "Enter" && (ctrlKey || metaKey) && target.matches("textarea")) {
    target.form?.querySelector("button.primary").click();
  }
});

// A box that has unfolded stays so. Folding it again would move the page under the next tap.
for (const type of ["focusin", "filled"]) {
  addEventListener(type, ({ target }) => target.closest?.(".folded")?.classList.add("in-use"));
}

addEventListener("click", async ({ target }) => {
  if (!target.matches("[data-copy]")) return;
  const command = target.previousElementSibling;
  getSelection().selectAllChildren(command); // Over plain HTTP there is no clipboard to write to.
  await navigator.clipboard?.writeText(command.textContent);
  if (navigator.clipboard) announce("Copied.", 2);
});
