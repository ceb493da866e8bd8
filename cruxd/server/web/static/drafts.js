// Keeps each form as it was left, since a phone discards a tab that is out of sight.
//
// A draft is the whole form, with the key that it is sent under. So a draft that is sent again,
// even after a reload, is known to the server as a repeat.

const LIFE = 7 * 86_400_000;
const restored = new WeakSet();
const keys = new WeakMap();

const nameOf = (form) => `draft ${form.dataset.draft ?? form.id}`;
const stored = (name) => JSON.parse(localStorage.getItem(name));
const isWritten = (field) => field.matches("textarea, input:not([type]), input[data-own]");
const fieldsOf = (form) =>
  [...form.elements].filter((f) => f.name && (isWritten(f) || f.matches("select, [type=checkbox], [type=time]")));
const isChanged = (field) => (isWritten(field) ? field.value : field.checked !== field.defaultChecked);
const part = (field) => (field.type === "checkbox" ? "checked" : "value");

export const randomKey = () => crypto.getRandomValues(new Uint32Array(4)).join("-");

export function keyOf(form) {
  if (!keys.has(form)) keys.set(form, randomKey());
  return keys.get(form);
}

export const valuesOf = (form) =>
  Object.fromEntries(fieldsOf(form).map((field) => [field.name, field[part(field)]]));

export function save(form) {
  if (fieldsOf(form).some(isChanged)) {
    const draft = { values: valuesOf(form), key: keyOf(form), at: Date.now() };
    localStorage.setItem(nameOf(form), JSON.stringify(draft));
  } else {
    localStorage.removeItem(nameOf(form));
    keys.delete(form);
  }
}

// Empties what was sent. Whatever has been typed since is kept, as the start of a new draft.
export function finish(form, sent) {
  for (const field of fieldsOf(form)) {
    if (isWritten(field) && field.value === sent[field.name]) field.value = "";
    if (field.type === "checkbox") field.checked = field.defaultChecked;
  }
  keys.delete(form);
  save(form);
  form.dispatchEvent(new Event("filled", { bubbles: true }));
}

function restore(form) {
  restored.add(form);
  const draft = stored(nameOf(form));
  if (!draft) return;
  keys.set(form, draft.key);
  for (const field of fieldsOf(form)) {
    if (field.name in draft.values) field[part(field)] = draft.values[field.name];
  }
  if (!form.matches(".sheet")) form.closest("details")?.setAttribute("open", "");
  form.dispatchEvent(new Event("filled", { bubbles: true }));
}

// Safari cannot size a box to its text by itself.
function fit(box) {
  box.style.height = "";
  if (box.value) box.style.height = `${box.scrollHeight + 2}px`;
}

addEventListener("shown", () => {
  for (const form of document.querySelectorAll("form[method=post]")) {
    if (!restored.has(form)) restore(form);
  }
});
addEventListener("input", ({ target }) => {
  if (target.form?.method === "post") save(target.form);
  if (target.matches("textarea")) fit(target);
});
addEventListener("filled", ({ target }) => target.querySelectorAll("textarea").forEach(fit));

for (const name of Object.keys(localStorage)) {
  if (name.startsWith("draft ") && stored(name).at < Date.now() - LIFE) localStorage.removeItem(name);
}
