// Keeps the page up to date, and sends its forms without leaving it. The server writes all HTML.

import { morph, sortBy } from "./morph.js";

const PAUSES_MS = { soon: 400, live: 2000 };
const MOST_SOON = 8; // What takes longer than these updates, such as a large ranking, takes far longer.
const TYPING_MS = 350;
const main = document.querySelector("main");
const toast = document.querySelector("#toast");
let latest = 0;
let timer, typing, fading;

// The cookie has been set, so the token need not stay in the address bar or the history.
const here = new URL(location);
here.searchParams.delete("token");
history.replaceState(null, "", here);

async function update(address = location.href, request = {}) {
  const mine = ++latest;
  clearTimeout(timer);
  let fresh;
  try {
    const response = await fetch(address, { signal: AbortSignal.timeout(30_000), ...request });
    fresh = new DOMParser().parseFromString(await response.text(), "text/html");
  } catch {
    if (request.method) say("gapfarm ui does not answer.", true);
  }
  if (mine !== latest) return;
  const content = fresh?.querySelector("main");
  if (content) {
    morph(main, content);
    document.title = fresh.title;
  }
  schedule(Boolean(content));
}

let soonInARow = 0;

function schedule(connected) {
  soonInARow = main.dataset.update === "soon" ? soonInARow + 1 : 0;
  const pause = PAUSES_MS[soonInARow > MOST_SOON ? "live" : main.dataset.update];
  const link = document.querySelector("#link");
  link.className = connected ? "" : "lost";
  const text = connected ? (pause ? "Live" : "") : "Not connected";
  if (link.textContent !== text) link.textContent = text;
  // A tab that is out of sight asks nothing of the farm.
  if (pause && !document.hidden) timer = setTimeout(update, connected ? pause : PAUSES_MS.live);
}

function go(address) {
  history.replaceState(null, "", address);
  return update();
}

function say(message, failed = false) {
  toast.textContent = message.replace(/^[a-z](?=[a-z]* )/, (first) => first.toUpperCase());
  toast.className = failed ? "failed" : "";
  clearTimeout(fading);
  fading = setTimeout(() => (toast.textContent = ""), failed ? 15_000 : 5000);
}

function fields(form) {
  return new URLSearchParams([...new FormData(form)].filter(([, value]) => value !== ""));
}

async function act(form, button) {
  if (form.dataset.confirm && !confirm(form.dataset.confirm)) return;
  const address = button?.getAttribute("formaction") ?? form.getAttribute("action");
  const body = form.enctype === "multipart/form-data" ? new FormData(form) : fields(form);
  try {
    const response = await fetch(address, { method: "POST", body, headers: { Accept: "application/json" } });
    const answer = await response.json();
    if (answer.go) return location.assign(answer.go);
    say(answer.message, !response.ok);
    await update();
  } catch {
    say("gapfarm ui does not answer, so this may not have been done.", true);
  }
}

document.addEventListener("submit", async (event) => {
  const { target: form, submitter: button } = event;
  const acts = "action" in form.dataset || "action" in (button?.dataset ?? {});
  if (!(acts || form.dataset.update) || "download" in (button?.dataset ?? {})) return;
  event.preventDefault();
  if (!acts && form.method === "get") return go(`?${fields(form)}`);
  const busy = button ?? form;
  if (busy.ariaBusy) return;
  busy.ariaBusy = "true";
  await (acts ? act(form, button) : update(form.action, { method: "POST", body: fields(form) }));
  busy.ariaBusy = null;
  if (form.enctype === "multipart/form-data") form.reset();
});

document.addEventListener("input", ({ target }) => {
  if (target.form?.dataset.update !== "input") return;
  clearTimeout(typing);
  typing = setTimeout(() => go(`?${fields(target.form)}`), TYPING_MS);
});

document.addEventListener("change", ({ target }) => {
  if (target.type === "file") {
    const size = [...target.files].reduce((sum, file) => sum + file.size, 0);
    if (size <= target.dataset.mostMb * 2 ** 20) return target.form.requestSubmit();
    say(`The limit is ${target.dataset.mostMb} MB. Compress the files, or use gapfarm run.`, true);
  } else if (target.form?.dataset.update === "change") {
    // A preset brings its own models, which any ticked ones would replace.
    if (target.name === "preset" && target.value) for (const box of target.form.elements.models) box.checked = false;
    go(`?${fields(target.form)}`);
  }
});

document.addEventListener("click", (event) => {
  const button = event.target.closest("button");
  const link = event.target.closest("a[data-stay]");
  if (link && !(event.ctrlKey || event.metaKey || event.shiftKey)) {
    event.preventDefault();
    go(link.href);
  } else if (button?.matches("[data-sortable] th button")) {
    sortBy(button.parentElement);
  } else if (button?.dataset.example) {
    button.form.elements.sql.value = button.dataset.example;
    button.form.requestSubmit();
  } else if (button?.hasAttribute("data-tick-all")) {
    const boxes = [...button.parentElement.querySelectorAll("input")];
    const ticked = !boxes.every((box) => box.checked);
    for (const box of boxes) box.checked = ticked;
    go(`?${fields(button.form)}`);
  }
});

document.addEventListener("keydown", (event) => {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) event.target.form?.requestSubmit();
});

document.addEventListener("visibilitychange", () => {
  if (!document.hidden && PAUSES_MS[main.dataset.update]) update();
});

const tab = document.querySelector(".tabs [aria-current]");
if (tab) tab.parentElement.scrollLeft = tab.offsetLeft - innerWidth / 3;
schedule(true);
