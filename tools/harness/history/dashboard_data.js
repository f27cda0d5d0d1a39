// The history as dashboard.cpp wrote it, and what follows from it. A place is an index into `commits`, and a range is
// [first, last] of places.
const OWN_ENGINE = "isorun";
const STEPS_PER_LOGARITHM = 1e4;
const data = JSON.parse(document.getElementById("results").textContent);
const commits = data.commits;

const distinct = (items) => [...new Set(items)].sort();
const isWithin = (place, [first, last]) => first <= place && place <= last;

function groupBy(items, keyOf) {
  const groups = new Map();
  for (const item of items) {
    const key = keyOf(item);
    if (!groups.has(key)) groups.set(key, []);
    groups.get(key).push(item);
  }
  return groups;
}

function runningSums(differences) {
  let sum = 0;
  return differences.map((difference) => (sum += difference));
}

/** What a list of [place, value] steps says at `place`. */
const valueAt = (steps, place) => steps.findLast(([start]) => start <= place)?.[1];

/** A track is one metric of one series: its `values` at `places`, its noise `bands`, and its `changes`. */
function measuredTrack(metric) {
  const places = runningSums(metric.commits);
  const values = runningSums(metric.logarithms).map((steps) => Math.exp(steps / STEPS_PER_LOGARITHM));
  const bands = metric.plateaus.map((plateau, i) => ({
    ...plateau, first: places[plateau.start], last: places[(metric.plateaus[i + 1]?.start ?? places.length) - 1],
  }));
  const changes = bands.slice(1).map((band, i) => ({
    place: band.first, good: places[band.earliest - 1], bad: places[band.latest], before: bands[i].level, after: band.level,
  }));
  return { places, values, bands, changes };
}

/** Counters are exact, so every difference is a change. */
function counterTrack(series, name) {
  const track = { places: [], values: [], bands: [], changes: [], isExact: true };
  let step = 0;
  for (const place of series.places) {
    while (series.counters[step + 1]?.[0] <= place) ++step;
    const [before, after] = [track.values.at(-1), series.counters[step][1].get(name)];
    if (after === undefined) continue;
    if (before !== undefined && before !== after) track.changes.push({ place, good: track.places.at(-1), bad: place, before, after });
    track.places.push(place);
    track.values.push(after);
  }
  return track;
}

class Series {
  #tracks = new Map();

  constructor(stored) {
    Object.assign(this, stored);
    this.places = runningSums(stored.commits);
    this.metrics = new Map(Object.entries(stored.metrics));
    this.counters = stored.counters.map(([place, text]) => [place, new Map(Object.entries(JSON.parse(text)))]);
  }

  track(metric) {
    if (!this.#tracks.has(metric)) {
      this.#tracks.set(metric, this.metrics.has(metric) ? measuredTrack(this.metrics.get(metric)) : counterTrack(this, metric));
    }
    return this.#tracks.get(metric);
  }

  /** The last value in `range`, if there is one. */
  latest(metric, range) {
    const { places, values } = this.track(metric);
    const index = places.findLastIndex((place) => place <= range[1]);
    return places[index] >= range[0] ? values[index] : undefined;
  }

  /** Why it fails at the end of `range`, or "". */
  failure(range) {
    return valueAt(this.failures, range[1]) ?? "";
  }

  changes(metric, range) {
    return this.track(metric).changes.filter((change) => isWithin(change.place, range));
  }

  /** The ratio that all its changes in `range` come to. */
  netChange(metric, range) {
    const changes = this.changes(metric, range);
    return changes.length ? changes.at(-1).after / changes[0].before : 1;
  }

  noise(metric, range) {
    return this.track(metric).bands.findLast((band) => band.first <= range[1])?.noise ?? 0;
  }
}

const allSeries = data.series.map((stored) => new Series(stored));
const engines = [...new Set([OWN_ENGINE, ...distinct(allSeries.map((series) => series.engine))])];
const hardwares = distinct(allSeries.map((series) => series.hardware));

/** One for each benchmark and hardware. The `lead` of its `series` is isorun's, if it has one. */
const benchmarks = [...groupBy(allSeries, (series) => JSON.stringify([series.benchmark, series.hardware]))].map(([key, series]) => {
  series.sort((a, b) => engines.indexOf(a.engine) - engines.indexOf(b.engine));
  return { key, name: series[0].benchmark, hardware: series[0].hardware, series, lead: series[0] };
});

const metrics = [...new Set([
  "time",
  ...distinct(allSeries.flatMap((series) => [...series.metrics.keys()])).filter((name) => !name.endsWith("_quartile")),
  ...distinct(allSeries.flatMap((series) => series.counters.flatMap(([, counters]) => [...counters.keys()]))),
])];

/** Another engine's latest value over isorun's, if both work. */
function peerRatio(benchmark, series, metric, range) {
  const { lead } = benchmark;
  if (!series || series === lead || lead.engine !== OWN_ENGINE || series.failure(range) || lead.failure(range)) return undefined;
  return series.latest(metric, range) / lead.latest(metric, range) || undefined;
}

function bestPeerRatio(benchmark, metric, range) {
  const ratios = benchmark.series.map((series) => peerRatio(benchmark, series, metric, range)).filter(Boolean);
  return ratios.length ? Math.min(...ratios) : undefined;
}

/** Gathers the changes that one commit could explain, newest first: {good, bad, members: [{benchmark, change}]}. */
function changeGroups(chosen, metric, range) {
  const members = chosen.flatMap((benchmark) => benchmark.lead.changes(metric, range).map((change) => ({ benchmark, change })));
  const width = ({ change }) => change.bad - change.good;
  const groups = [];
  // The sharpest come first, so that a vague change cannot join two of them.
  for (const member of members.sort((a, b) => width(a) - width(b))) {
    const { good, bad } = member.change;
    const group = groups.find((other) => good < other.bad && other.good < bad);
    if (group) {
      Object.assign(group, { good: Math.max(good, group.good), bad: Math.min(bad, group.bad) }).members.push(member);
    } else {
      groups.push({ good, bad, members: [member] });
    }
  }
  return groups.sort((a, b) => b.bad - a.bad);
}

function scaledText(value, units, factor) {
  let unit = 0;
  for (; unit + 1 < units.length && value >= factor; ++unit) value /= factor;
  return `${value >= 1000 ? value.toFixed(0) : Number(value.toPrecision(4))} ${units[unit]}`;
}

function valueText(metric, value) {
  if (value === undefined) return "–";
  if (metric.endsWith("time")) return scaledText(Number((value * 1e6).toPrecision(3)), ["µs", "ms", "s"], 1000);
  return metric.endsWith("_bytes") ? scaledText(value, ["B", "KiB", "MiB", "GiB", "TiB"], 1024) : value.toLocaleString("en");
}

const metricText = (metric) => metric.replaceAll("_", " ");
const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
const hashText = (place) => (commits[place].hash.slice(0, 10) || `run ${place + 1}`) + (commits[place].is_dirty ? "*" : "");

function dateText(place) {
  const date = new Date(commits[place].time * 1000);
  return commits[place].time && !Number.isNaN(date.getTime()) ? date.toISOString().slice(0, 10) : "";
}
