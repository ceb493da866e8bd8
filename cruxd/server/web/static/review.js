// The review screen: it fetches the files that came without their lines, and gathers comments.

import { save } from "./drafts.js";
import { html } from "./server.js";

const started = new WeakSet();

// Lines

// The first screen comes plain, to be quick. This fetches every file's lines, or one's, in colour.
async function fill(diff, file) {
  const address = diff.dataset.source + (file ? `&path=${encodeURIComponent(file.dataset.path)}` : "");
  const { page } = await html(address).catch(() => ({}));
  for (const lines of (file ?? diff).querySelectorAll(file ? ".lines" : ".lines:not(.on-request)")) {
    const fresh = page?.getElementById(lines.id);
    if (fresh) replaceLines(lines, fresh);
    else if (lines.querySelector(".waiting")) {
      const why = page?.querySelector("main .verbatim")?.textContent ?? "The lines did not arrive.";
      lines.querySelector(".waiting").textContent = `${why} Fold this file and open it to try again.`;
    }
  }
  if (diff.isConnected) showComments();
}

function replaceLines(lines, fresh) {
  if (lines.querySelector(".waiting")) return lines.replaceChildren(...fresh.childNodes);
  // The rows stay where they are, since a comment may be being typed between two of them.
  const coloured = fresh.querySelectorAll(".line");
  lines.querySelectorAll(".line").forEach((row, index) => {
    if (row.textContent === coloured[index]?.textContent) row.replaceChildren(coloured[index].firstChild);
  });
}

addEventListener("shown", () => {
  const diff = document.getElementById("diff");
  if (!diff || started.has(diff)) return;
  started.add(diff);
  showComments();
  fill(diff);
});

addEventListener("click", ({ target }) => {
  const file = target.closest(".file > summary")?.parentElement;
  if (file && !file.open && file.querySelector(".waiting")) fill(file.closest("#diff"), file);
});

// Comments, which are kept in the form that sends them, and so in its draft

const field = () => document.querySelector("[name=comments]");
const comments = () => JSON.parse(field()?.value || "[]");
const placeOf = ({ head, path, line, removed }) => JSON.stringify([head, path, line, removed]);

function store(comment, text) {
  const others = comments().filter((other) => placeOf(other) !== placeOf(comment));
  const all = text.trim() ? [...others, { ...comment, text }] : others;
  field().value = all.length ? JSON.stringify(all) : "";
  save(field().form);
  countComments();
}

function countComments() {
  document.getElementById("comment-count").textContent = comments().length || "";
  const rows = comments().map(({ path, line, text }) => {
    const textContent = `${path.split("/").pop()}${line ? `:${line}` : ""} ${text}`;
    return Object.assign(document.createElement("li"), { textContent });
  });
  document.getElementById("comment-list").replaceChildren(...rows);
}

function editorAfter(row, comment) {
  if (row.nextElementSibling?.matches(".comment")) return row.nextElementSibling;
  const editor = document.getElementById("comment-editor").content.firstElementChild.cloneNode(true);
  const box = editor.querySelector("textarea");
  box.value = comment.text ?? "";
  box.addEventListener("input", () => store(comment, box.value));
  editor.querySelector("button").addEventListener("click", () => {
    store(comment, "");
    editor.remove();
  });
  row.after(editor);
  editor.dispatchEvent(new Event("filled", { bubbles: true }));
  return editor;
}

function showComments() {
  const diff = document.getElementById("diff");
  if (!diff || !field()) return;
  const files = new Map([...diff.querySelectorAll(".file")].map((file) => [file.dataset.path, file]));
  for (const comment of comments()) {
    const side = comment.removed ? ".removed" : ":not(.removed)";
    const wanted = comment.line ? `${side}[data-line="${comment.line}"]` : ".on-file";
    const isCurrent = comment.head === diff.dataset.head;
    const row = isCurrent && files.get(comment.path)?.querySelector(wanted);
    if (row) editorAfter(row, comment);
    // A comment on an earlier commit has no line to stand at, but it can still be changed.
    else if (!isCurrent) editorAfter(orphanRow(comment), comment);
  }
  countComments();
}

function orphanRow(comment) {
  const orphans = document.getElementById("orphans");
  const textContent = `On ${comment.head.slice(0, 8)}, ${comment.path}:${comment.line ?? ""}`;
  const known = [...orphans.children].find((row) => row.textContent === textContent);
  return known ?? orphans.appendChild(Object.assign(document.createElement("p"), { textContent }));
}

addEventListener("click", ({ target }) => {
  const row = target.closest(".line, .on-file");
  if (!row || !field() || !getSelection().isCollapsed) return;
  const comment = {
    head: row.closest("#diff").dataset.head,
    path: row.closest(".file").dataset.path,
    line: Number(row.dataset.line) || null,
    removed: row.matches(".removed"),
    code: row.dataset.line ? row.textContent.slice(0, 300) : "",
  };
  editorAfter(row, comment).querySelector("textarea").focus();
});

// Only one of the bar's sheets is open at a time.
addEventListener("click", ({ target }) => {
  const opened = target.closest("#decide > details");
  for (const sheet of document.querySelectorAll("#decide > details")) sheet.open &&= sheet === opened;
  document.querySelector("#decide > form > .problem")?.replaceChildren(); // It would cover a sheet.
});
