// Makes the page match a newer copy of itself by changing only what differs. So the elements stay,
// and with them the scroll, the focus, any selection and whatever has been typed.

const sortings = new Map();

export function morph(old, fresh) {
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
    return;
  }
  if (old.isEqualNode(fresh)) return;
  // While a part is worked out afresh, the last one stays, so that nothing jumps. It is dimmed,
  // unless it holds controls that are "kept" for use meanwhile.
  if (fresh.hasAttribute("data-pending") && old.querySelector("table, dl, input, figure")) {
    old.setAttribute("data-pending", fresh.dataset.pending || "dimmed");
    return;
  }
  if (fresh.matches("table[data-sortable]")) sort(fresh);
  copyAttributes(old, fresh);

  const wanted = [...fresh.childNodes];
  const ids = new Set(wanted.map((node) => node.id));
  for (const child of [...old.children]) if (child.id && !ids.has(child.id)) child.remove();
  let next = old.firstChild;
  for (const node of wanted) {
    const match = findMatch(next, node);
    if (!match) {
      old.insertBefore(node, next);
      continue;
    }
    // Moving an element would take its focus, so what stands before it goes instead.
    while (next !== match) next = removed(next);
    next = match.nextSibling;
    morph(match, node);
  }
  while (next) next = removed(next);
}

function findMatch(first, node) {
  for (let each = first; each; each = each.nextSibling) {
    if (identity(each) === identity(node)) return each;
    if (!node.id && (each.id || node.nodeType !== Node.ELEMENT_NODE)) return null;
  }
  return null;
}

function identity(node) {
  // A box is one with its value, or a tick would pass to whichever box took its place.
  const box = node.nodeName === "LABEL" && node.querySelector("[type=checkbox]");
  return [node.nodeName, node.id, node.getAttribute?.("name"), box?.name, box?.value].join();
}

function removed(node) {
  const next = node.nextSibling;
  node.remove();
  return next;
}

function copyAttributes(old, fresh) {
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    if (name === "open" || name === "aria-busy") continue; // These are the viewer's doing.
    const value = fresh.getAttribute(name);
    if (value === null) old.removeAttribute(name);
    else if (value !== old.getAttribute(name)) old.setAttribute(name, value);
  }
}

export function sortBy(heading) {
  const table = heading.closest("table");
  const rising = heading.getAttribute("aria-sort") !== "ascending";
  sortings.set(table.id, { title: heading.textContent, rising });
  sort(table);
}

function sort(table) {
  const { title, rising } = sortings.get(table.id) ?? {};
  const headings = [...table.tHead.rows[0].cells];
  const heading = headings.find((each) => each.textContent === title);
  if (!heading) return;
  const sign = rising ? 1 : -1;
  const cell = (row) => row.cells[heading.cellIndex];
  const number = (row) => parseFloat(cell(row).dataset.value ?? cell(row).textContent);
  const order = heading.classList.contains("number")
    ? (a, b) => isNaN(number(a)) - isNaN(number(b)) || sign * (number(a) - number(b)) || 0
    : (a, b) => sign * cell(a).textContent.localeCompare(cell(b).textContent, [], { numeric: true });
  table.tBodies[0].replaceChildren(...[...table.tBodies[0].rows].sort(order));
  for (const each of headings) each.removeAttribute("aria-sort");
  heading.setAttribute("aria-sort", rising ? "ascending" : "descending");
}
