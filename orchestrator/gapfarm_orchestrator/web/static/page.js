// Keeps the page up to date, and sends its forms without leaving it. The server writes all HTML.
//
// Whatever is typed or chosen goes into the address at once, so a reload, Back or a link keeps it.
// From then until the server has answered that address, the page is marked as stale.

import { morph, sortBy } from "./morph.js";
import { zoomOnDrag } from "./zoom.js";

const PAUSES_MS = { soon: 400, live: 2000 };
const MOST_SOON = 8; // What takes longer than these updates, such as a large ranking, takes far longer.
const TYPING_MS = 400;
const main = document.querySelector("main");
const toast = document.querySelector("#toast");
let edits = 0; // An answer to a request from before the latest edit is of no use.
let soonInARow = 0;
let timer, fading;

// Updating

function edited(address = location.href) {
  edits++;
  clearTimeout(timer);
  document.body.dataset.stale = "";
  remember(address);
}

function remember(address) {
  history.replaceState(null, "", address);
  sessionStorage.setItem(location.pathname, location.search);
}

async function update() {
  const mine = edits;
  clearTimeout(timer);
  const response = await fetch(location.href, { signal: AbortSignal.timeout(30_000) }).catch(() => null);
  if (response?.status === 401) return location.reload(); // The same address then asks for the token.
  const text = await response?.text().catch(() => "");
  if (mine === edits) schedule(show(text ?? ""));
}

function show(text) {
  const fresh = new DOMParser().parseFromString(text, "text/html");
  if (!fresh.querySelector("main")) return false; // No answer, or a proxy's.
  for (const part of ["main", "#role"]) morph(document.querySelector(part), fresh.querySelector(part));
  document.title = fresh.title;
  delete document.body.dataset.stale;
  return true;
}

function schedule(connected) {
  soonInARow = main.dataset.update === "soon" ? soonInARow + 1 : 0;
  const pause = PAUSES_MS[soonInARow > MOST_SOON || !connected ? "live" : main.dataset.update];
  const link = document.querySelector("#link");
  link.className = connected ? "" : "lost";
  const text = connected ? (pause ? "Live" : "") : "Not connected";
  if (link.textContent !== text) link.textContent = text;
  clearTimeout(timer);
  // A tab that is out of sight asks nothing of the farm.
  if (pause && !document.hidden) timer = setTimeout(update, pause);
}

function go(address) {
  edited(address);
  soonInARow = 0;
  return update();
}

// The present address with the form's fields laid over it. Keys that the form lacks stay.
function addressOf(form) {
  const query = new URLSearchParams(location.search);
  for (const name of ["offset", ...[...form.elements].map((each) => each.name)]) query.delete(name);
  for (const [name, value] of new FormData(form)) if (value !== "") query.append(name, value);
  return `?${query}`;
}

// Sending

function say(message, failed = false) {
  toast.textContent = message;
  toast.className = failed ? "failed" : "";
  clearTimeout(fading);
  fading = setTimeout(() => (toast.textContent = ""), failed ? 15_000 : 5000);
}

// The response, or else null once the viewer has been told why there is none.
async function post(address, body) {
  const headers = { Accept: "application/json", "Gapfarm-Origin": location.origin }; // See guard.py.
  const response = await fetch(address, { method: "POST", body, headers }).catch(() => null);
  if (response?.ok) return response;
  if (response?.status === 401) location.reload();
  const ours = await response?.json().catch(() => null);
  const proxys = response?.status === 413 && "The proxy in front of this page takes no upload so large.";
  say(ours?.message || proxys || "The page's server does not answer, so this may not have been done.", true);
  return null;
}

async function whileBusy(element, work) {
  if (element.ariaBusy) return;
  element.ariaBusy = "true";
  await work().finally(() => (element.ariaBusy = null));
}

async function act(address, body) {
  const answer = await (await post(address, body))?.json();
  if (!answer) return;
  if (answer.stay) return go(answer.stay);
  if (answer.go) return location.assign(answer.go);
  say(answer.message);
  await go(location.href);
}

// An example that is chosen during a query runs as soon as that has ended.
let wantsAnswer = false;

function ask(form) {
  edited();
  wantsAnswer = true;
  return whileBusy(form.elements.run, async () => {
    while (wantsAnswer) {
      const mine = edits;
      wantsAnswer = false;
      const text = await (await post(form.action, new URLSearchParams(new FormData(form))))?.text();
      if (text && mine === edits) show(text);
    }
  });
}

// The page stays, and shows why, if the file cannot be made.
async function download(address, body) {
  const response = await post(address, body);
  if (!response) return;
  const link = document.createElement("a");
  link.download = decodeURIComponent(response.headers.get("Content-Disposition").match(/(?:''|")([^"]+)"?$/)[1]);
  link.href = URL.createObjectURL(await response.blob());
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}

function upload(input, files) {
  const body = new FormData();
  for (const file of files) body.append("files", file);
  const size = files.reduce((sum, file) => sum + file.size, 0);
  input.value = "";
  if (size > input.dataset.mostMb * 2 ** 20) return say(`The limit is ${input.dataset.mostMb} MB. Compress the files.`, true);
  body.append("role", input.dataset.role);
  whileBusy(input.parentElement, () => act(`${input.dataset.upload}${location.search}`, body));
}

// Listening

document.addEventListener("submit", (event) => {
  const { target: form, submitter: button } = event;
  if (!form.matches("[data-action], [data-update], [data-query]")) return;
  event.preventDefault();
  const own = button?.getAttribute("formaction");
  if (form.matches("[data-update]") && !own) return go(addressOf(form));
  if (form.matches("[data-query]") && !own) return ask(form);
  if (form.dataset.confirm && !confirm(form.dataset.confirm)) return;
  // A button among the controls sends its own value, and the address, which holds all of theirs.
  const [address, fields] = form.matches("[data-update]")
    ? [own + addressOf(form), button.name ? { [button.name]: button.value } : {}]
    : [own ?? form.getAttribute("action"), new FormData(form)];
  const send = button?.matches("[data-download]") ? download : act;
  whileBusy(button ?? form, () => send(address, new URLSearchParams(fields)));
});

document.addEventListener("input", ({ target }) => {
  if (target.type === "file") return;
  if (target.matches("[data-kept]")) {
    sessionStorage.setItem(target.name, target.value);
    edited();
  } else if (target.form?.matches("[data-update]")) {
    edited(addressOf(target.form));
    soonInARow = 0;
    timer = setTimeout(update, target.type === "text" ? TYPING_MS : 0);
  }
});

document.addEventListener("change", ({ target }) => {
  if (target.type === "file" && target.files.length) upload(target, [...target.files]);
});

// A file that is dropped beside the buttons is a station. The browser would open it instead.
for (const type of ["dragover", "drop"]) {
  document.addEventListener(type, (event) => {
    const input = document.querySelector("[type=file]");
    if (!input || event.target.type === "file" || !event.dataTransfer.types.includes("Files")) return;
    event.preventDefault();
    if (type === "drop") upload(input, [...event.dataTransfer.files]);
  });
}

function changed(control) {
  control.dispatchEvent(new Event("input", { bubbles: true }));
}

document.addEventListener("click", async (event) => {
  const button = event.target.closest("button");
  const link = event.target.closest("a[href]");
  if (link?.matches("[data-resume]")) link.search = sessionStorage.getItem(link.pathname) ?? "";
  if (link && !(event.ctrlKey || event.metaKey || event.shiftKey)) {
    const behind = "stale" in document.body.dataset && main.contains(link);
    if (!behind && !link.matches("[data-stay]")) return;
    event.preventDefault();
    if (behind) await update(); // The link does not yet carry what was just typed.
    if (!link.matches("[data-stay]")) return location.assign(link.href);
    await go(link.href);
    if (link.hash) document.getElementById(link.hash.slice(1))?.scrollIntoView({ block: "nearest" });
  } else if (button?.matches("[data-sortable] th button")) {
    sortBy(button.parentElement);
  } else if (button?.dataset.example) {
    button.form.elements.sql.value = button.dataset.example;
    changed(button.form.elements.sql);
    ask(button.form);
  } else if (button?.hasAttribute("data-tick-all")) {
    const boxes = [...button.parentElement.querySelectorAll("input[type=checkbox]")];
    const ticked = !boxes.some((box) => box.checked);
    for (const box of boxes) box.checked = ticked;
    changed(boxes[0]);
  }
});

document.addEventListener("keydown", (event) => {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) event.target.form?.requestSubmit();
});

document.addEventListener("visibilitychange", () => {
  if (!document.hidden && PAUSES_MS[main.dataset.update]) update();
});

// Starting

// The cookie has been set, so the token need not stay in the address bar or the history.
const here = new URL(location);
here.searchParams.delete("token");
remember(here);
for (const control of document.querySelectorAll("[data-kept]")) control.value ||= sessionStorage.getItem(control.name) ?? "";
if (toast.textContent) say(toast.textContent);
const tab = document.querySelector(".tabs [aria-current]");
if (tab) tab.parentElement.scrollLeft = tab.offsetLeft - innerWidth / 3;
zoomOnDrag(go);
schedule(true);
