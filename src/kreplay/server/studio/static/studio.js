// Studio's only script: the theme switch, keyboard shortcuts, and forms that call the REST API.
// Data from the server is only ever inserted as text, never as HTML.
"use strict";

const root = document.documentElement;
const FOLLOW_MILLISECONDS = 400;
if (localStorage.theme) root.dataset.theme = localStorage.theme;

function switchTheme() {
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  localStorage.theme = root.dataset.theme = (root.dataset.theme || system) === "dark" ? "light" : "dark";
}

async function callApi(path, body) {
  const post = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  const response = await fetch(`/api/v1${path}`, body && post).catch(() => {
    throw new Error("Studio cannot be reached. Check your connection and that Studio is running, then try again.");
  });
  const answer = await response.json().catch(() => {
    throw new Error(`The answer (status ${response.status}) is not from Studio, or was cut off. Try again.`);
  });
  if (!response.ok) throw new Error(`${answer.error.message}. ${answer.error.hint}`);
  return answer;
}

function fieldsOf(form) {
  const lines = (text) => text.split("\n").filter((line) => line.trim());
  const filled = [...form.elements].filter((field) => field.name && field.value);
  return Object.fromEntries(filled.map((it) => [it.name, it.type === "textarea" ? lines(it.value) : it.value]));
}

// A build cannot be a fix of itself, so choosing the same one twice means a plain replay.
const isDiff = ({ elements }) => !["", elements.build.value].includes(elements.baseline_build.value);

function explainChoice(form) {
  for (const it of form.querySelectorAll("[data-when]")) it.hidden = (it.dataset.when === "diff") !== isDiff(form);
}

function newReplay(form) {
  const fields = fieldsOf(form);
  if (!isDiff(form)) delete fields.baseline_build;
  // The key stays until the form is edited, so that sending it again after a lost answer creates no second replay.
  form.dataset.attempt ||= `studio-${crypto.getRandomValues(new BigUint64Array(1))[0].toString(16)}`;
  return { ...fields, idempotency_key: form.dataset.attempt };
}

function showNotice(form, tone, text) {
  Object.assign(form.querySelector("output"), { className: `notice ${tone}`, textContent: text });
}

// Resolves to true if the browser is leaving the page.
async function send(form, button) {
  if (form.dataset.verify) {
    const found = await callApi(form.dataset.verify);
    const whole = `All ${found.records_read} records are intact, and none is missing.`;
    const faults = found.diagnostics.slice(0, 3).map((it) => it.message).join("; ");
    return showNotice(form, faults ? "bad" : "good", faults ? `The fixture is ${found.status}: ${faults}.` : whole);
  }
  if (button === "dry_run") {
    const replay = await callApi(form.dataset.post, { ...newReplay(form), dry_run: true });
    return showNotice(form, "good", `The replay can run (configuration ${replay.configuration_hash}). Nothing was created.`);
  }
  if (button !== "run") {
    await callApi(form.dataset.post, fieldsOf(form));
    location.reload();
    return true;
  }
  const answer = await callApi(form.dataset.post, newReplay(form));
  // If this fails, the replay's own page shows its state and offers to submit it again.
  await callApi(`/replays/${answer.replay_id}/submit`, {}).catch(() => {});
  location.assign(`/replays/${answer.replay_id}`);
  return true;
}

// Polls an active replay, shows its progress, and reloads the page when its state changes.
async function follow(heading) {
  const count = document.getElementById("count");
  try {
    const { events, progress } = await callApi(heading.dataset.follow);
    const isTyping = document.querySelector("dialog[open]");
    if (events.length !== Number(heading.dataset.events) && !isTyping) return location.reload();
    count.textContent = progress ? `${progress.done} of ${progress.total} variant replays done` : "";
    if (progress) Object.assign(document.querySelector("progress"), { max: progress.total, value: progress.done });
  } catch (error) {
    count.textContent = `${error.message} This page keeps asking.`;
  }
  setTimeout(follow, FOLLOW_MILLISECONDS, heading);
}

// Browsers have no clipboard over plain HTTP. There the command is only selected.
async function copy(button) {
  getSelection().selectAllChildren(button.previousElementSibling);
  const copied = await navigator.clipboard?.writeText(getSelection().toString()).then(() => true, () => false);
  button.textContent = copied ? "Copied" : "Selected";
}

function moveRow(by) {
  const rows = [...document.querySelectorAll("[data-row], a.cell")];
  rows[Math.max(0, rows.indexOf(document.activeElement) + by)]?.focus();
}

document.addEventListener("submit", async (event) => {
  const form = event.target;
  if (!(form.dataset.post || form.dataset.verify) || event.submitter?.formMethod === "dialog") return;
  event.preventDefault();
  if (form.ariaBusy) return;
  form.ariaBusy = "true";
  const isLeaving = await send(form, event.submitter?.name).catch((error) => showNotice(form, "bad", error.message));
  // The page stays clickable until the next one arrives, so the form stays busy until then.
  if (!isLeaving) form.ariaBusy = null;
});

document.addEventListener("input", ({ target: { form } }) => {
  if (!form?.elements.baseline_build) return;
  delete form.dataset.attempt;
  explainChoice(form);
});

// The Back button can bring a page back as it was left, with a busy form.
addEventListener("pageshow", ({ persisted }) => persisted && location.reload());

document.addEventListener("click", ({ target }) => {
  if (target.id === "theme") switchTheme();
  if (target.dataset.opens) document.getElementById(target.dataset.opens).showModal();
  if ("copies" in target.dataset) copy(target);
});

document.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.target.closest("input, select, textarea, dialog")) return;
  if (event.key === "j" || event.key === "k") return moveRow(event.key === "j" ? 1 : -1);
  const target = [...document.querySelectorAll("[data-key]")].find((it) => it.dataset.key === event.key);
  if (!target) return;
  event.preventDefault();
  target.matches("input") ? target.select() : target.click();
});

document.addEventListener("DOMContentLoaded", () => {
  document.querySelectorAll("[data-follow]").forEach(follow);
  document.querySelectorAll("#new-replay form").forEach(explainChoice);
  const node = document.querySelector(".graph [aria-current]");
  const frame = node?.closest(".scrolls");
  frame?.scrollBy(node.getBoundingClientRect().right - frame.getBoundingClientRect().right + 8, 0);
});
