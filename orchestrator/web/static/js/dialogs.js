// Every action has a page of its own. Here that page opens as a dialog, with a preview that follows its options.

import { debounced, isPlainClick, on, parsePage } from "./dom.js";
import { refresh } from "./live.js";
import { morph } from "./morph.js";

const NOTICE_KEY = "orch notice";
const UNREACHABLE = "The server cannot be reached.";
const dialog = document.getElementById("dialog");
const toast = document.getElementById("toast");
const hideToast = debounced(5000, () => toast.replaceChildren());

function announce(text) {
  toast.textContent = text;
  hideToast();
}

const faultIn = (page) => page.getElementById("fault")?.textContent ?? "The server could not do this.";

async function open(address) {
  const response = await fetch(address);
  if (response.redirected) return location.assign(address);
  const page = parsePage(await response.text());
  const sheet = page.querySelector(".sheet");
  if (!sheet) return announce(faultIn(page));
  dialog.replaceChildren(sheet);
  dialog.showModal();
}

let newestPreview = 0;

async function preview(form) {
  const request = ++newestPreview;
  const response = await fetch(`${form.action}?${new URLSearchParams(new FormData(form))}`);
  const page = parsePage(await response.text());
  if (request !== newestPreview) return;
  const fresh = page.getElementById("outcome");
  if (fresh) morph(form.querySelector("#outcome"), fresh);
  else showFault(form, faultIn(page));
}

function showFault(form, text) {
  const place = form.querySelector(".fault");
  if (!place) return announce(text);
  place.textContent = text;
  place.scrollIntoView({ block: "nearest" });
}

async function submit(form, button) {
  const options = { method: "POST", body: new FormData(form, button), headers: { "Orch-Dialog": "1" } };
  const response = await fetch(form.action, options);
  if (response.redirected) return location.reload();
  if (!response.ok) return showFault(form, faultIn(parsePage(await response.text())));
  const { notice, destination, mustLeave, page } = await response.json();
  if (page) return form.closest(".sheet").replaceWith(parsePage(page).querySelector(".sheet"));
  if (mustLeave || form.closest("main .sheet")) {
    sessionStorage.setItem(NOTICE_KEY, notice);
    return location.assign(destination);
  }
  dialog.close();
  announce(notice);
  await refresh();
}

on("click", "a[data-dialog]", (link, event) => {
  if (!isPlainClick(event)) return;
  event.preventDefault();
  open(link.href).catch(() => announce(UNREACHABLE));
});

on("click", "dialog [data-close]", (_, event) => {
  event.preventDefault();
  dialog.close();
});

const previewSoon = debounced(80, (form) => preview(form).catch(() => showFault(form, UNREACHABLE)));

on("input", "form[data-preview]", (form) => {
  // Until the new preview has come, the button would do something else than the page says.
  form.querySelector("#outcome [type=submit]")?.setAttribute("disabled", "");
  previewSoon(form);
});

on("submit", "form[data-action]", async (form, event) => {
  event.preventDefault();
  if (form.ariaBusy) return;
  form.ariaBusy = "true";
  await submit(form, event.submitter).catch(() => showFault(form, UNREACHABLE));
  form.ariaBusy = null;
});

dialog.addEventListener("close", () => dialog.open || dialog.replaceChildren());

const carried = sessionStorage.getItem(NOTICE_KEY);
sessionStorage.removeItem(NOTICE_KEY);
if (carried) announce(carried);
