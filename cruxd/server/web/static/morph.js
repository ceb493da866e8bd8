// Makes the page match a fresh copy of itself, touching only what differs, so that focus,
// selection, scrolling and whatever is being typed all stay as they are.

const OURS = ["open", "aria-busy", "aria-disabled", "data-uploads"]; // The reader and the scripts set these.
const isSame = (a, b) => a.nodeName === b.nodeName && a.id === b.id;

export function morph(old, fresh) {
  if (old.isEqualNode(fresh)) return;
  if (old.nodeType !== Node.ELEMENT_NODE) {
    old.nodeValue = fresh.nodeValue;
  } else if (old.matches("textarea")) {
    old.placeholder = fresh.placeholder;
  } else if (!old.matches("[data-own]")) {
    if (old.classList.contains("in-use")) fresh.classList.add("in-use");
    for (const name of old.getAttributeNames()) {
      if (!fresh.hasAttribute(name) && !OURS.includes(name)) old.removeAttribute(name);
    }
    for (const { name, value } of fresh.attributes) {
      if (old.getAttribute(name) !== value && !OURS.includes(name)) old.setAttribute(name, value);
    }
    morphChildren(old, fresh);
  }
}

// A node that is moved loses focus, so nodes that have an id are left in place, and the rest
// are added or dropped around them.
function morphChildren(old, fresh) {
  const chosen = old.matches("select") && old.value;
  const wanted = new Set([...fresh.children].map((child) => child.id));
  const kept = new Map();
  for (const child of [...old.children]) {
    if (child.id && wanted.has(child.id)) kept.set(child.id, child);
    else if (child.id) child.remove();
  }
  let next = old.firstChild;
  const dropNext = () => {
    const dropped = next;
    next = next.nextSibling;
    dropped.remove();
  };
  for (const node of [...fresh.childNodes]) {
    const twin = kept.get(node.id);
    while (twin && next && !next.id) dropNext();
    if (next && isSame(next, node)) {
      morph(next, node);
      next = next.nextSibling;
    } else if (twin && isSame(twin, node)) {
      morph(old.insertBefore(twin, next), node);
    } else {
      old.insertBefore(node, next);
    }
  }
  while (next) dropNext();
  if (chosen) old.value = chosen; // its options may have shifted
}
