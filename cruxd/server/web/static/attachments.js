// Uploads the files that go with a message, and shows or saves those that are on a thread.
//
// A file's bytes never become a document, where a script in them would run as this page. A picture
// is decoded to pixels and drawn on a canvas. Anything else can only be saved.

import { save } from "./drafts.js";
import { announce, complain } from "./forms.js";
import { ask, request } from "./server.js";

const WIDEST = 1200; // pixels
const drawn = new WeakSet();

// The files of a form are uploaded as they are chosen, so that its draft can hold their ids.
const filesOf = (form) => JSON.parse(form.elements.attach.value || "[]");

function setFiles(form, files) {
  form.elements.attach.value = files.length ? JSON.stringify(files) : "";
  save(form);
  listFiles(form);
}

function listFiles(form) {
  const chips = filesOf(form).map(({ id, name }) => {
    const chip = Object.assign(document.createElement("button"), { type: "button", textContent: name });
    chip.setAttribute("aria-label", `Remove ${name}`);
    chip.onclick = () => setFiles(form, filesOf(form).filter((file) => file.id !== id));
    return chip;
  });
  form.querySelector(".chosen").replaceChildren(...chips);
}

async function upload(form, file, limit) {
  if (file.size > limit) return complain(form, `${file.name} is over the limit of ${limit >> 20} MB.`);
  const address = `/attachments?name=${encodeURIComponent(file.name)}`;
  const reply = await ask(address, { method: "POST", body: file, seconds: 300 });
  if (reply?.id) setFiles(form, [...filesOf(form), reply]);
  else complain(form, `${file.name} was not attached. ${reply?.error ?? "Choose it again."}`);
}

async function attach(form, files) {
  const { limit } = form.querySelector("[type=file]").dataset;
  complain(form, "");
  // The form cannot be sent meanwhile, so no message goes without its files.
  form.dataset.uploads = Number(form.dataset.uploads ?? 0) + 1;
  for (const file of files) await upload(form, file, Number(limit));
  if (!--form.dataset.uploads) delete form.dataset.uploads;
}

addEventListener("change", ({ target }) => {
  if (!target.matches("[type=file]")) return;
  attach(target.form, [...target.files]);
  target.value = "";
});

addEventListener("paste", ({ target, clipboardData }) => {
  if (target.form?.elements.attach && clipboardData.files.length) attach(target.form, [...clipboardData.files]);
});

addEventListener("filled", ({ target }) => target.elements?.attach && listFiles(target));

async function bytesOf({ dataset }) {
  const reply = await request(`/attachments/${dataset.attachment}`, { seconds: 300 });
  if (!reply.ok) throw new Error(reply.statusText);
  return reply.arrayBuffer();
}

async function draw(button) {
  drawn.add(button);
  const picture = await createImageBitmap(new Blob([await bytesOf(button)]));
  const scale = Math.min(1, WIDEST / Math.max(picture.width, picture.height));
  const canvas = document.createElement("canvas");
  Object.assign(canvas, { width: picture.width * scale, height: picture.height * scale });
  canvas.getContext("2d").drawImage(picture, 0, 0, canvas.width, canvas.height);
  button.prepend(canvas);
}

addEventListener("shown", () => {
  for (const button of document.querySelectorAll("[data-picture]")) {
    if (!drawn.has(button)) draw(button).catch(() => {}); // It is then shown by its name alone.
  }
});

addEventListener("click", async ({ target }) => {
  const button = target.closest("[data-attachment]");
  if (!button) return;
  try {
    const href = URL.createObjectURL(new Blob([await bytesOf(button)], { type: "application/octet-stream" }));
    Object.assign(document.createElement("a"), { href, download: button.dataset.name }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60_000);
  } catch {
    announce("The file could not be fetched. Try again.");
  }
});
