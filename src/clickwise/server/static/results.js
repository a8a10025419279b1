// Draws results. Everything that comes from an engine is set as text, never as HTML.

const GAINS = { relevance: "Better match", freshness: "Fresher", personal: "Suits you" };
const LOSSES = { relevance: "Weaker match", freshness: "Older", personal: "Suits you less" };
const UNITS = [["day", 86400], ["hour", 3600], ["minute", 60]];

export function element(tag, className = "", text = "") {
  return Object.assign(document.createElement(tag), { className, textContent: text });
}

function highlight(parent, text, query) {
  const words = (query.match(/[\p{L}\p{N}]{3,}/gu) ?? []).slice(0, 20);
  const pattern = new RegExp(`(?<![\\p{L}\\p{N}])((?:${words.join("|")})\\p{L}{0,3})(?!\\p{L})`, "iu");
  const parts = words.length ? text.split(pattern) : [text];
  parent.append(...parts.map((part, index) => (index % 2 ? element("mark", "", part) : part)));
}

function ago(date, now) {
  const seconds = now - date / 1000;
  if (seconds < -60 || seconds > 14 * 86400) return date.toLocaleDateString(undefined, { dateStyle: "medium" });
  const [unit, size] = UNITS.find(([, size]) => seconds >= size) ?? [];
  return unit ? new Intl.RelativeTimeFormat("en").format(-Math.floor(seconds / size), unit) : "just now";
}

function title({ title, url }) {
  if (url) return Object.assign(element("a", "title", title), { href: url, rel: "noreferrer" });
  const button = element("button", "title", title);
  button.dataset.opens = "";
  return button;
}

/** Each aspect's part, measured from its mean on the page: only differences move a result. */
function leads(result, all) {
  return Object.entries(result.why).map(([aspect, part]) => {
    const mean = all.reduce((sum, other) => sum + other.why[aspect], 0) / all.length;
    return [aspect, part - mean];
  });
}

/** The aspect that did most to take a result past those that it changed places with. */
function cause(result, all) {
  const sign = Math.sign(result.engine_rank - result.rank);
  const passed = all.filter(
    (other) => sign * (other.rank - result.rank) > 0 && sign * (result.engine_rank - other.engine_rank) > 0,
  );
  const margins = Object.keys(result.why).map((aspect) => [
    aspect,
    passed.reduce((sum, other) => sum + sign * (result.why[aspect] - other.why[aspect]), 0),
  ]);
  const [aspect, margin] = margins.sort((a, b) => b[1] - a[1])[0] ?? [];
  if (!(margin > 0)) return "";
  return (sign > 0 ? GAINS : LOSSES)[aspect] ?? `${sign > 0 ? "Higher" : "Lower"} ${aspect}`;
}

function drawWhy(panel, result, reply) {
  const from = result.rank === result.engine_rank ? "as in the engine's order" : `the engine had it at ${result.engine_rank}`;
  panel.append(element("p", "", `Number ${result.rank}; ${from}. Against the average of this page:`));
  const largest = Math.max(1e-9, ...reply.results.flatMap((r) => leads(r, reply.results).map(([, v]) => Math.abs(v))));
  for (const [aspect, lead] of leads(result, reply.results)) {
    const bar = element("i", lead < 0 ? "down" : "up");
    bar.style.width = `${(50 * Math.abs(lead)) / largest}%`;
    const track = element("span", "track");
    track.append(bar);
    const amount = `${lead < -0.005 ? "−" : "+"}${Math.abs(lead).toFixed(2)}`;
    panel.append(element("span", "aspect", aspect), track, element("span", "amount", amount));
  }
  if (result.reason) panel.append(element("p", "", result.reason));
  if (reply.experiment) panel.append(element("p", "", "This page is in an experiment, so chance set some places."));
}

function drawResult(result, reply) {
  const item = document.querySelector("#result").content.firstElementChild.cloneNode(true);
  const part = (selector) => item.querySelector(selector);
  item.dataset.doc = result.doc;
  part("h3").append(title(result));
  highlight(part(".snippet"), result.snippet, reply.query);
  if (!result.url) {
    part(".title").ariaExpanded = false;
    part(".snippet").after(Object.assign(element("p", "text", result.text || result.snippet), { hidden: true, dir: "auto" }));
  } else if (URL.canParse(result.url)) {
    part(".site").textContent = new URL(result.url).host.replace(/^www\./, "");
  }
  if (result.published) {
    const date = new Date(result.published);
    Object.assign(part("time"), { dateTime: result.published, title: date.toLocaleString(), textContent: ago(date, reply.time) });
  }
  const moved = result.engine_rank - result.rank;
  const direction = moved > 0 ? "up" : moved < 0 ? "down" : "same";
  const label = moved ? `Moved ${direction} ${Math.abs(moved)}` : "Not moved";
  Object.assign(part(".moved"), {
    textContent: moved ? `${moved > 0 ? "↑" : "↓"}${Math.abs(moved)}` : "=",
    title: `${label}. Show why`,
    ariaLabel: `${label}. Show why`,
  });
  item.classList.add(direction);
  const personal = (moved > 0 || result.vote) && result.reason;
  part(".reason").textContent = result.pinned ? "Pinned" : personal || (reply.experiment ? "" : cause(result, reply.results));
  drawWhy(part(".why"), result, reply);
  showVote(item, result.vote);
  return item;
}

export function showVote(item, vote) {
  for (const button of item.querySelectorAll("[data-vote]")) button.ariaPressed = Number(button.dataset.vote) === vote;
}

export function drawPage(reply) {
  const list = element("ol");
  list.dataset.page = reply.page;
  list.start = reply.results[0]?.rank ?? 1;
  list.append(...reply.results.map((result) => drawResult(result, reply)));
  return list;
}

export function drawEngineOrder(reply) {
  return reply.engine_order.map((link) => {
    const item = element("li");
    item.dataset.same = link.doc;
    item.append(link.url ? title(link) : element("span", "title", link.title));
    return item;
  });
}

/** A line from each result to its place in the engine's order. */
export function drawLinks(svg) {
  const box = svg.getBoundingClientRect();
  const middle = (node) => node.getBoundingClientRect().top + node.offsetHeight / 2 - box.top;
  const theirs = new Map([...document.querySelectorAll("[data-same]")].map((item) => [item.dataset.same, item]));
  svg.replaceChildren();
  for (const item of box.width ? document.querySelectorAll(".result") : []) {
    const other = theirs.get(item.dataset.doc);
    if (!other) continue;
    const path = document.createElementNS(svg.namespaceURI, "path");
    const [from, to, half] = [middle(item), middle(other), box.width / 2];
    path.setAttribute("d", `M0 ${from}C${half} ${from} ${half} ${to} ${box.width} ${to}`);
    path.classList.add(item.classList[1]);
    svg.append(path);
  }
}
