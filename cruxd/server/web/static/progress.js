// Follows what a live worker is doing, for as long as its list is on the page.

const KEPT = 200;
const followed = new WeakSet();

export async function followProgress() {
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
  const address = `${dataset.source}?cursor=${dataset.cursor ?? ""}`;
  try {
    const reply = await fetch(address, { headers: { Accept: "application/json" } });
    return reply.ok ? await reply.json() : null;
  } catch {
    return null;
  }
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
