"use strict";
// Text from the log is only ever appended as text nodes.
function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

const count = (number) => number.toLocaleString("en");
const VERDICTS = { low: "▲ too low", high: "▼ too high" };
const NUMBER = { className: "number" };

function resultRow([name, position, impressions, clicks, relevance, low, high, verdict], largest) {
  const place = (value) => `${(100 * value) / largest}%`;
  const track = element(
    "div",
    { className: "track" },
    element("i", { style: `left:${place(low)};width:${place(high - low)}` }),
    element("b", { style: `left:${place(relevance)}` }),
  );
  const interval = element("span", { className: "small" }, ` ${low.toFixed(2)}–${high.toFixed(2)}`);
  return element(
    "tr",
    { className: verdict },
    element("td", { title: name }, name),
    element("td", NUMBER, position.toFixed(1)),
    element("td", NUMBER, `${count(clicks)} / ${count(impressions)}`),
    element("td", NUMBER, relevance.toFixed(2), interval),
    element("td", {}, track),
    element("td", { className: "verdict" }, VERDICTS[verdict] ?? ""),
  );
}

function resultsOf(query) {
  const largest = Math.max(0.01, ...query.results.map((result) => result[6]));
  const headings = ["Result", "Mean position", "Clicks / shown", "Relevance, 90% interval", "", ""];
  const head = headings.map((text, column) => element("th", column ? NUMBER : {}, text));
  const rows = query.results.map((result) => resultRow(result, largest));
  const listed = rows.length < query.judged ? `, of which ${rows.length} are listed` : "";
  const table = element("table", {}, element("thead", {}, element("tr", {}, ...head)), element("tbody", {}, ...rows));
  return [
    element("h3", {}, element("bdi", {}, query.name)),
    element("p", { className: "small" }, `${count(query.judged)} results judged${listed}.`),
    element("div", { className: "scroll" }, table),
  ];
}

for (const browser of document.querySelectorAll(".browser")) {
  const queries = JSON.parse(browser.querySelector("script").textContent);
  const [search, list, results] = ["input", "ul", ".results"].map((part) => browser.querySelector(part));
  const items = queries.map((query) => {
    const misplaced = element("small", { title: "Misplaced results" }, query.misplaced || "");
    const button = element("button", { title: query.name }, element("bdi", {}, query.name), misplaced);
    button.addEventListener("click", () => {
      list.querySelector("[aria-current]")?.removeAttribute("aria-current");
      button.setAttribute("aria-current", "true");
      results.replaceChildren(...resultsOf(query));
    });
    return element("li", {}, button);
  });
  list.append(...items);
  list.querySelector("button")?.click();
  search.addEventListener("input", () => {
    const wanted = search.value.trim().toLowerCase();
    items.forEach((item, index) => (item.hidden = !queries[index].name.toLowerCase().includes(wanted)));
  });
}
