// All that is chosen is in the address after "#", so a view can be linked to.
const DEFAULTS = { view: "trends", search: "", metric: "time", range: "all", hardware: "", sort: "change", benchmark: "" };
const RECENT_COUNTS = [30, 100, 300];
const OPEN_GROUPS = 5;
const byId = (id) => document.getElementById(id);
const filters = byId("filters").elements;
const hiddenEngines = new Set();
let state;

const text = (...children) => element("span", { className: "text" }, ...children);
const faint = (words) => element("p", { className: "faint" }, words);
const row = (cells) => element("tr", {}, ...cells.map((cell) => element("td", {}, cell)));

function table(headings, rows) {
  const head = element("tr", {}, ...headings.map((heading) => element("th", { scope: "col" }, heading)));
  return element("table", {}, element("thead", {}, head), element("tbody", {}, ...rows));
}

function changeBadge(ratio) {
  if (ratio === 1) return "";
  const percent = (ratio - 1) * 100;
  const size = Math.abs(percent) < 0.1 ? "<0.1" : Math.abs(percent).toFixed(1);
  return element("span", { className: ratio > 1 ? "worse" : "better" }, Number.isFinite(ratio) ? `${ratio > 1 ? "+" : "−"}${size}%` : "from 0");
}

function ratioBadge(ratio) {
  if (!ratio) return "";
  const margin = 1 + data.min_effect;
  return element("span", { className: ratio > margin ? "better" : ratio < 1 / margin ? "worse" : "even" }, `${ratio.toFixed(2)}×`);
}

function latestCell(series, range) {
  if (series?.failure(range)) return element("span", { className: "worse", title: series.failure(range) }, "fails");
  return valueText(state.metric, series?.latest(state.metric, range));
}

/** Where a change came in, as Git writes a range, and the commit's subject if there is only one to blame. */
function commitRange({ good, bad }) {
  const blame = bad - good === 1 ? commits[bad].subject : `${bad - good} measured commits`;
  return text(element("code", {}, `${hashText(good)}..${hashText(bad)}`), element("small", {}, `${dateText(bad)} ${blame}`));
}

function benchmarkRow(benchmark, cells) {
  const hardware = hardwares.length > 1 && !state.hardware ? element("small", {}, benchmark.hardware) : "";
  const node = row([text(element("button", {}, benchmark.name), hardware), ...cells]);
  node.dataset.key = benchmark.key;
  node.onclick = () => choose(benchmark.key);
  return node;
}

function trendsView(chosen, range) {
  const { metric } = state;
  const hasPeers = chosen.some((benchmark) => bestPeerRatio(benchmark, metric, range));
  return [table(["benchmark", "trend", "latest", "change", ...(hasPeers ? ["best peer"] : [])], chosen.map((benchmark) => benchmarkRow(benchmark, [
    sparkline(benchmark.lead, metric, range), latestCell(benchmark.lead, range), changeBadge(benchmark.lead.netChange(metric, range)),
    ...(hasPeers ? [ratioBadge(bestPeerRatio(benchmark, metric, range))] : []),
  ])))];
}

const changeCells = ({ before, after }) => [valueText(state.metric, before), valueText(state.metric, after), changeBadge(after / before)];

function changeGroup(group, open) {
  const ratio = ({ change }) => change.after / change.before;
  const members = group.members.sort((a, b) => ratio(b) - ratio(a));
  const worse = members.filter((member) => ratio(member) > 1).length;
  const badge = (count, className) => (count ? element("span", { className }, `${count} ${className}`) : "");
  const node = element("details", { open },
    element("summary", {}, badge(worse, "worse"), " ", badge(members.length - worse, "better"), " ", commitRange(group)));
  const fill = () => node.open && node.children.length === 1 && node.append(
    table(["benchmark", "before", "after", "change"], members.map(({ benchmark, change }) => benchmarkRow(benchmark, changeCells(change)))));
  node.ontoggle = fill;
  fill();
  return node;
}

function changesView(chosen, range) {
  const groups = changeGroups(chosen, state.metric, range);
  return groups.length ? groups.map((group, i) => changeGroup(group, i < OPEN_GROUPS)) : [faint("No change was found in these commits.")];
}

function enginesView(chosen, range) {
  const seriesOf = (benchmark, engine) => benchmark.series.find((series) => series.engine === engine);
  const ratioOf = (benchmark, engine) => peerRatio(benchmark, seriesOf(benchmark, engine), state.metric, range);
  const shown = engines.filter((engine) => chosen.some((benchmark) => seriesOf(benchmark, engine)));
  const mean = (engine) => {
    const ratios = chosen.map((benchmark) => ratioOf(benchmark, engine)).filter(Boolean);
    const logarithm = ratios.reduce((sum, ratio) => sum + Math.log(ratio), 0) / ratios.length;
    return ratios.length ? element("span", {}, `of ${ratios.length}: `, ratioBadge(Math.exp(logarithm))) : "";
  };
  const rows = chosen.map((benchmark) => benchmarkRow(benchmark, shown.map(
    (engine) => element("span", {}, latestCell(seriesOf(benchmark, engine), range), " ", ratioBadge(ratioOf(benchmark, engine))))));
  return [faint("Each engine's latest value, and that over isorun's: above 1×, isorun is ahead."),
    table(["benchmark", ...shown], [row(["geometric mean", ...shown.map(mean)]), ...rows])];
}

const VIEWS = new Map([["trends", trendsView], ["changes", changesView], ["engines", enginesView]]);

/** `state.range` is "all", a count of recent commits, or "FIRST-LAST". */
function chosenRange() {
  const last = commits.length - 1;
  const [first, second] = state.range.split("-").map(Number);
  if (first < second && second <= last) return [first, second];
  return [RECENT_COUNTS.includes(first) ? Math.max(0, commits.length - first) : 0, last];
}

function chosenBenchmarks(range) {
  const { metric } = state;
  const words = state.search.toLowerCase().split(/\s+/);
  const fits = ({ name, hardware, series }) => (!state.hardware || hardware === state.hardware)
    && words.every((word) => name.toLowerCase().includes(word))
    && series.some((one) => one.latest(metric, range) !== undefined || one.failure(range));
  const rank = new Map([
    ["change", ({ lead }) => (lead.failure(range) ? -Number.MAX_VALUE : -lead.netChange(metric, range))],
    ["value", ({ lead }) => -(lead.latest(metric, range) ?? 0)],
    ["peers", (benchmark) => bestPeerRatio(benchmark, metric, range) ?? Number.MAX_VALUE],
    ["noise", ({ lead }) => -lead.noise(metric, range)],
  ]).get(state.sort) ?? (() => 0);
  const ranks = new Map(benchmarks.filter(fits).map((benchmark) => [benchmark, rank(benchmark)]));
  return [...ranks.keys()].sort((a, b) => ranks.get(a) - ranks.get(b));
}

function legendEntry(series, range) {
  const onclick = () => {
    if (!hiddenEngines.delete(series.engine)) hiddenEngines.add(series.engine);
    showDetail();
  };
  const version = valueAt(series.versions, range[1]) ?? "";
  return element("button", { onclick, ariaPressed: `${!hiddenEngines.has(series.engine)}` }, swatch(series), `${series.engine} ${version}`);
}

function changeTable(benchmark, range) {
  const changes = benchmark.series.flatMap((series) => series.changes(state.metric, range).map((change) => ({ series, change })));
  const rows = changes.sort((a, b) => b.change.place - a.change.place).map(({ series, change }) => {
    const [before, after] = [change.good, change.bad].map((place) => valueAt(series.versions, place));
    const engine = element("span", {}, swatch(series), series.engine, before === after ? "" : element("small", {}, `${before} to ${after}`));
    return row([commitRange(change), engine, ...changeCells(change)]);
  });
  return rows.length ? [element("h3", {}, "Changes"), table(["commits", "engine", "before", "after", "change"], rows)] : [];
}

function metricTable({ series }, range) {
  const known = metrics.filter((metric) => series.some((one) => one.latest(metric, range) !== undefined));
  return table(["metric", ...series.map((one) => one.engine)], known.map((metric) => row([
    element("button", { onclick: () => update({ metric }) }, metricText(metric)),
    ...series.map((one) => element("span", {}, changeBadge(one.netChange(metric, range)), " ", valueText(metric, one.latest(metric, range)))),
  ])));
}

const listedRows = () => [...byId("list").querySelectorAll("tr[data-key]")];

function showDetail() {
  const rows = listedRows();
  const key = rows.some((node) => node.dataset.key === state.benchmark) ? state.benchmark : rows[0]?.dataset.key;
  const benchmark = benchmarks.find((one) => one.key === key);
  for (const node of rows) node.classList.toggle("chosen", node.dataset.key === key);
  const detail = byId("detail");
  if (!benchmark) return detail.replaceChildren();
  const range = chosenRange();
  const shown = benchmark.series.filter((series) => !hiddenEngines.has(series.engine));
  const zoom = (to) => update({ range: to ? to.join("-") : "all", benchmark: key });
  const width = Math.max(300, detail.offsetWidth - 56);
  detail.replaceChildren(
    element("h2", {}, benchmark.name), faint(benchmark.hardware),
    ...benchmark.series.filter((series) => series.failure(range)).map(
      (series) => element("p", { className: "failure" }, `${series.engine} ${series.failure(range)}`)),
    element("div", { id: "legend" }, ...benchmark.series.map((series) => legendEntry(series, range))),
    chart(shown, state.metric, range, width, zoom),
    faint("Bands show the noise between changes. Drag to zoom in, and double-click to zoom out."),
    ...changeTable(benchmark, range), element("h3", {}, "Latest"), metricTable(benchmark, range));
}

function showFilters(range) {
  const ranges = [["all", `all ${commits.length}`], ...RECENT_COUNTS.filter((count) => count < commits.length).map((count) => [`${count}`, `last ${count}`])];
  if (state.range === range.join("-")) ranges.push([state.range, range.map(hashText).join(" to ")]);
  filters.range.replaceChildren(...ranges.map(([value, label]) => new Option(label, value)));
  for (const field of filters) {
    if (field.name && field.value !== state[field.name]) field.value = state[field.name];
  }
  for (const button of byId("views").children) button.ariaPressed = `${button.value === state.view}`;
}

function show() {
  const range = chosenRange();
  const chosen = chosenBenchmarks(range);
  showFilters(range);
  byId("shown").textContent = `${chosen.length} of ${counted(benchmarks.length, "benchmark")}`;
  byId("list").replaceChildren(...(chosen.length ? VIEWS.get(state.view)(chosen, range) : [faint("No benchmark fits these choices.")]));
  showDetail();
}

function remember(choices) {
  Object.assign(state, choices);
  const changed = Object.entries(state).filter(([name, value]) => name in DEFAULTS && value !== DEFAULTS[name]);
  history.replaceState(null, "", `#${new URLSearchParams(changed)}`);
}

function update(choices) {
  remember(choices);
  show();
}

function choose(benchmark) {
  remember({ benchmark });
  showDetail();
}

function showAddress() {
  state = { ...DEFAULTS, ...Object.fromEntries(new URLSearchParams(location.hash.slice(1))) };
  if (!VIEWS.has(state.view)) state.view = DEFAULTS.view;
  if (!metrics.includes(state.metric)) state.metric = DEFAULTS.metric;
  show();
  byId("list").querySelector(".chosen")?.scrollIntoView({ block: "nearest" });
}

function moveChoice(event) {
  const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  if (!step || event.target.tagName === "SELECT") return;
  const rows = listedRows();
  const focused = rows.findIndex((node) => node.contains(document.activeElement));
  const next = rows[(focused >= 0 ? focused : rows.findIndex((node) => node.classList.contains("chosen"))) + step];
  event.preventDefault();
  next?.querySelector("button").focus();
  next?.click();
}

const newest = commits.length - 1;
byId("summary").textContent = commits.length
  ? `${counted(commits.length, "commit")}, up to ${hashText(newest)} ${dateText(newest)} ${commits[newest].subject}` : "no results yet";
byId("views").append(...[...VIEWS.keys()].map((view) => element("button", { type: "button", value: view, onclick: () => update({ view }) }, view)));
filters.metric.append(...metrics.map((metric) => new Option(metricText(metric), metric)));
filters.hardware.append(...hardwares.map((hardware) => new Option(hardware, hardware)));
filters.hardware.parentElement.hidden = hardwares.length < 2;
byId("filters").addEventListener("input", ({ target }) => update({ [target.name]: target.value }));
byId("filters").addEventListener("submit", (event) => event.preventDefault());
addEventListener("keydown", moveChoice);
addEventListener("resize", showDetail);
addEventListener("hashchange", showAddress);
showAddress();
