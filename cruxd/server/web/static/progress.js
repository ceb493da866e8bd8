// Follows what a live worker is doing, for as long as its list is on the page.

import { ask } from "./server.js";

const KEPT = 200;
const followed = new WeakSet();

async function followProgress() {
  const list = document.getElementById("progress");
  if (!list || followed.has(list)) return;
  followed.add(list);
  while (list.isConnected && !document.hidden) {
    const page = await nextPage(list);
    if (page) show(list, page);
    if (page?.ended) return;
    if (!page?.more) await new Promise((resolve) => setTimeout(resolve, page ? 500 : 3000));
  }
  followed.delete(list);
}

async function nextPage({ dataset }) {
  const page = await ask(`${dataset.source}?cursor=${dataset.cursor ?? ""}`, { seconds: 60 });
  return page?.lines ? page : null;
}

function show(list, { lines, cursor }) {
  const atEnd = list.scrollHeight - list.scrollTop - list.clientHeight < 24;
  list.dataset.cursor = cursor;
  for (const textContent of lines.slice(-KEPT)) {
    list.append(Object.assign(document.createElement("li"), { textContent }));
  }
  while (list.children.length > KEPT) list.firstElementChild.remove();
  if (atEnd) list.scrollTop = list.scrollHeight;
}

addEventListener("shown", followProgress);
