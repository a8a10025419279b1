// The search page's behaviour. Its address holds the query and the controls; its history entry holds the
// replies, so going back shows the same page and logs no new one.
import { drawEngineOrder, drawLinks, drawPage, element, showVote } from "./results.js";

const $ = (selector) => document.querySelector(selector);
const controls = $("#controls").elements;
const DEFAULTS = { freshness: "1", personal: controls.personal.value, time_range: "" };
let replies = [];
let running;

const address = () => new URLSearchParams(location.search);

function user() {
  if (address().has("user") || document.body.dataset.profile) return address().get("user") ?? "";
  return (localStorage.clickwiseUser ??= `web-${crypto.getRandomValues(new BigUint64Array(1))[0].toString(36)}`);
}

function notify(...messages) {
  $("#notices").replaceChildren(...messages.map((message) => element("p", "notice", message)));
}

async function call(path, options) {
  const reply = await fetch(path, options).catch((error) => {
    throw error.name === "AbortError" ? error : new Error("The service does not answer. Is it still running?");
  });
  const body = await reply.json();
  if (!reply.ok) throw new Error(body.error);
  return body;
}

function drawControls() {
  for (const slider of [controls.freshness, controls.personal]) {
    const text = slider.value === slider.min ? "off" : `${slider.value - slider.min}×`;
    slider.nextElementSibling.value = slider.ariaValueText = text;
  }
  document.body.classList.toggle("compare", controls.compare.checked);
  drawLinks($("#links"));
}

function draw() {
  const last = replies.at(-1);
  const results = replies.flatMap((reply) => reply.results);
  $("#results").replaceChildren(...replies.map(drawPage));
  $("#engine").replaceChildren(...replies.flatMap(drawEngineOrder));
  $("#more").hidden = !last?.more;
  const moved = results.filter((result) => result.rank !== result.engine_rank).length;
  const total = last?.total ? `${last.total.toLocaleString()} result${last.total === 1 ? "" : "s"} · ` : "";
  const summary = `${total}${moved ? `${moved} of these ${results.length} moved` : "in the engine's order"}`;
  $("#status").textContent = !last ? "" : results.length ? summary : "Nothing found. Try fewer or other words.";
  notify(...new Set([...(last?.partial ? ["The engine answered only in part."] : []), ...(last?.warnings ?? [])]));
  drawControls();
}

function remember() {
  history.replaceState({ replies }, "");
}

async function search(extra = {}) {
  running?.abort();
  const own = (running = new AbortController());
  const parameters = new URLSearchParams({ ...Object.fromEntries(address()), user: user(), ...extra });
  $("#columns").ariaBusy = true;
  try {
    const reply = await call(`search?${parameters}`, { signal: own.signal });
    replies = extra.continues ? [...replies, reply] : [reply];
    remember();
    draw();
  } catch (error) {
    if (error.name === "AbortError") return;
    if (!extra.continues) replies = [];
    draw();
    notify(error.message);
  } finally {
    if (running === own) $("#columns").ariaBusy = false;
  }
}

function show(kept) {
  const query = address().get("q")?.trim() ?? "";
  $("#q").value = query;
  document.title = query ? `${query} · clickwise` : "clickwise";
  document.body.className = query ? "searched" : "home";
  for (const [name, usual] of Object.entries(DEFAULTS)) controls[name].value = address().get(name) ?? usual;
  controls.compare.checked = address().has("compare");
  running?.abort();
  replies = kept ?? [];
  if (kept || !query) draw();
  else search();
  drawControls();
}

function addressFor(query) {
  const parameters = address();
  parameters.set("q", query);
  for (const [name, usual] of Object.entries(DEFAULTS)) {
    if (controls[name].value === usual) parameters.delete(name);
    else parameters.set(name, controls[name].value);
  }
  if (controls.compare.checked) parameters.set("compare", "1");
  else parameters.delete("compare");
  return `?${parameters}`;
}

async function vote(item, value) {
  const page = item.closest("[data-page]").dataset.page;
  const result = replies.flatMap((reply) => reply.results).find(({ doc }) => doc === item.dataset.doc);
  const vote = result.vote === value ? 0 : value;
  try {
    await call("vote", { method: "POST", body: JSON.stringify({ page, doc: result.doc, vote }) });
    showVote(item, (result.vote = vote));
    remember();
  } catch (error) {
    notify(error.message);
  }
}

function unfold(button, panel) {
  panel.hidden = !panel.hidden;
  button.ariaExpanded = !panel.hidden;
  drawLinks($("#links"));
}

function step(by) {
  const titles = [...document.querySelectorAll(".result .title")];
  const next = titles.indexOf(document.activeElement.closest(".result")?.querySelector(".title")) + by;
  (next < 0 ? $("#q") : (titles[next] ?? $("#more"))).focus();
}

$("#search").addEventListener("submit", (event) => {
  event.preventDefault();
  history.pushState(null, "", addressFor($("#q").value));
  $("#q").blur();
  scrollTo(0, 0);
  show();
});

let settling;
$("#controls").addEventListener("input", drawControls);
$("#controls").addEventListener("change", ({ target }) => {
  history.replaceState(history.state, "", addressFor(address().get("q")));
  if (target === controls.compare) return;
  // Each search logs a page, so wait until the slider has come to rest.
  clearTimeout(settling);
  settling = setTimeout(search, 200, { reuse: true });
});

$("#more").addEventListener("click", async () => {
  const last = replies.at(-1);
  await search({ continues: last.page, offset: last.results.at(-1).rank });
  $("#results ol:last-child .title")?.focus();
});

$("#results").addEventListener("click", ({ target }) => {
  const button = target.closest("button");
  const item = target.closest(".result");
  if (button?.dataset.vote) vote(item, Number(button.dataset.vote));
  else if (button) unfold(button, item.querySelector(button.matches(".moved") ? ".why" : ".text"));
});

addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing) return;
  const press = (selector) => event.target.closest(".result")?.querySelector(selector).click();
  const arrows = { ArrowDown: () => step(1), ArrowUp: () => step(-1) };
  const keys = event.target.matches("#q")
    ? { ArrowDown: arrows.ArrowDown, Escape: () => event.target.blur() }
    : {
        ...(event.target.closest(".result") && arrows),
        "/": () => ($("#q").focus(), $("#q").select()),
        j: () => step(1),
        k: () => step(-1),
        w: () => press(".moved"),
        "+": () => press("[data-vote='1']"),
        "-": () => press("[data-vote='-1']"),
        s: () => controls.compare.click(),
      };
  if (!keys[event.key] || event.target.matches("select")) return;
  event.preventDefault();
  keys[event.key]();
});

addEventListener("resize", () => drawLinks($("#links")));
addEventListener("popstate", ({ state }) => show(state?.replies));
const reloaded = performance.getEntriesByType("navigation")[0]?.type === "reload";
show(reloaded ? null : history.state?.replies);
