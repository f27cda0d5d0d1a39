// Strings among the children become text nodes, so nothing in the results is ever parsed as HTML.
function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

function shape(tag, attributes, ...children) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

const ENGINE_COLOURS = 6;
const MOST_DOTS = 120;
const BAND_DEVIATIONS = 2;
const colourOf = (series) => `color: var(--engine${engines.indexOf(series.engine) % ENGINE_COLOURS})`;
const swatch = (series) => element("span", { style: colourOf(series) }, "● ");

/** The [place, value] pairs of a track in `range`. */
function pointsIn(track, range) {
  const points = [];
  track.places.forEach((place, i) => isWithin(place, range) && points.push([place, track.values[i]]));
  return points;
}

/** The values to make room for. A few outliers may lie outside, and noise is never magnified to fill the picture. */
function extentOf(pointLists) {
  let [low, high] = [Infinity, -Infinity];
  for (const points of pointLists.filter((list) => list.length)) {
    const values = Float64Array.from(points, ([, value]) => value).sort();
    const outliers = Math.floor(values.length / 50);
    low = Math.min(low, values[outliers], points.at(-1)[1]);
    high = Math.max(high, values.at(-1 - outliers), points.at(-1)[1]);
  }
  const margin = Math.max((high - low) * 0.12, high * 0.08) || 1;
  return low > high ? [0, 1] : [Math.max(0, low - margin), high + margin];
}

/** Maps places and values into a box of pixels. What lies outside is drawn at the edge. */
class Frame {
  constructor(range, extent, box) {
    Object.assign(this, { range, extent, ...box, pitch: (box.right - box.left) / (range[1] - range[0] + 1) });
  }

  x(place) {
    return Math.min(this.right, Math.max(this.left, this.left + (place - this.range[0] + 0.5) * this.pitch));
  }

  y(value) {
    const [low, high] = this.extent;
    return this.bottom - Math.min(1, Math.max(0, (value - low) / (high - low))) * (this.bottom - this.top);
  }

  placeAt(x) {
    return Math.min(this.range[1], Math.max(this.range[0], this.range[0] + Math.floor((x - this.left) / this.pitch)));
  }

  point([place, value]) {
    return `${this.x(place).toFixed(1)},${this.y(value).toFixed(1)}`;
  }

  line(points) {
    return shape("path", { class: "trend", d: points.map((point, i) => (i ? "L" : "M") + this.point(point)).join("") });
  }

  dots(points, kind = "dots") {
    return shape("path", { class: kind, d: points.map((point) => `M${this.point(point)}h0`).join("") });
  }

  /** From one place to another, at least two pixels wide. */
  column(kind, first, last, [top, bottom] = [this.top, this.bottom]) {
    const width = Math.max(2, this.x(last) - this.x(first));
    return shape("rect", { class: kind, x: (this.x(first) + this.x(last) - width) / 2, width, y: top, height: bottom - top });
  }

  band({ first, last, level, noise }) {
    const reach = Math.exp(BAND_DEVIATIONS * noise);
    return this.column("noise", first - 0.5, last + 0.5, [this.y(level * reach), this.y(level / reach)]);
  }
}

const medianPoint = (points) => points.toSorted((a, b) => a[1] - b[1])[points.length >> 1];

/** A running median of five, which drops outliers and keeps steps. */
const smoothed = (points) => points.map(([place], i) => [place, medianPoint(points.slice(Math.max(0, i - 2), i + 3))[1]]);

/** At most `count` points, each the median of its neighbours. */
function thinned(points, count) {
  const size = Math.ceil(points.length / count);
  return [...groupBy(points.keys(), (i) => Math.floor(i / size)).values()].map((indices) => medianPoint(indices.map((i) => points[i])));
}

function sparkline(series, metric, range) {
  const [width, height] = [150, 26];
  const points = thinned(pointsIn(series.track(metric), range), width / 2);
  const frame = new Frame(range, extentOf([points]), { left: 3, right: width - 3, top: 1, bottom: height - 1 });
  return shape("svg", { width, height, style: colourOf(series), "aria-hidden": true }, frame.line(points), frame.dots(points.slice(-1)));
}

function valueTicks([low, high], metric) {
  const unit = metric.endsWith("_bytes") ? 1024 ** Math.max(0, Math.floor(Math.log2(high) / 10)) : 1;
  const rough = (high - low) / 6 / unit;
  const power = 10 ** Math.floor(Math.log10(rough));
  const round = [1, 2, 5, 10].find((factor) => factor * power >= rough) * power * unit;
  const step = metric.endsWith("time") ? round : Math.max(1, round);
  const first = Math.ceil(low / step);
  return Array.from({ length: Math.floor(high / step) - first + 1 }, (_, i) => (first + i) * step);
}

function axes(frame, metric) {
  const { left, right, bottom, range } = frame;
  const parts = valueTicks(frame.extent, metric).flatMap((value) => [
    shape("path", { class: "grid", d: `M${left},${frame.y(value)}H${right}` }),
    shape("text", { x: left - 6, y: frame.y(value) + 4, "text-anchor": "end" }, valueText(metric, value)),
  ]);
  const labels = Math.max(1, Math.floor((right - left) / 120));
  for (const place of new Set(Array.from({ length: labels }, (_, i) => frame.placeAt(left + ((i + 0.5) * (right - left)) / labels)))) {
    const label = (text, below) => shape("text", { x: frame.x(place), y: bottom + below, "text-anchor": "middle" }, text);
    parts.push(shape("path", { class: "grid", d: `M${frame.x(place)},${bottom}v5` }), label(hashText(place), 18), label(dateText(place), 33));
  }
  return parts;
}

function quartileBars(frame, series) {
  const [lower, upper] = ["lower_quartile", "upper_quartile"].map((metric) => pointsIn(series.track(metric), frame.range));
  return shape("path", { class: "quartiles", d: lower.map((point, i) => `M${frame.point(point)}L${frame.point(upper[i])}`).join("") });
}

function seriesShape(frame, series, metric) {
  const track = series.track(metric);
  const points = pointsIn(track, frame.range);
  const bands = track.bands.filter((band) => band.last >= frame.range[0] && band.first <= frame.range[1]);
  const group = shape("g", { style: colourOf(series) }, ...bands.map((band) => frame.band(band)));
  if (points.length <= MOST_DOTS) {
    group.append(frame.line(points), frame.dots(points), metric === "time" ? quartileBars(frame, series) : "");
  } else {
    group.append(frame.dots(points, "dots dense"), frame.line(track.isExact ? points : smoothed(points)));
  }
  const failed = series.places.filter((place) => isWithin(place, frame.range) && valueAt(series.failures, place));
  group.append(shape("path", { class: "failed", d: failed.map((place) => `M${frame.x(place) - 3},${frame.bottom - 8}l6,6m0,-6l-6,6`).join("") }));
  return group;
}

function tooltipLines(allShown, metric, place) {
  const lines = allShown.filter((series) => series.places.includes(place)).map((series) => {
    const text = (name) => valueText(metric, series.latest(name, [place, place]));
    const failure = valueAt(series.failures, place);
    const quartiles = metric === "time" && !failure ? ` (${text("lower_quartile")} to ${text("upper_quartile")})` : "";
    return element("p", {}, swatch(series), `${series.engine} ${failure.slice(0, 200) || text(metric)}`, element("span", { className: "faint" }, quartiles));
  });
  return [element("p", {}, element("code", {}, hashText(place)), ` ${dateText(place)}`), element("p", {}, commits[place].subject), ...lines];
}

/** Shows the commit under the pointer. Dragging calls `zoom` with a range, and a double click with none. */
function followPointer(picture, frame, linesAt, zoom) {
  const tooltip = element("div", { id: "tooltip", hidden: true });
  const cursor = picture.appendChild(shape("g", {}));
  const placeOf = (event) => frame.placeAt(event.clientX - picture.getBoundingClientRect().left);
  const dragged = (event) => [anchor ?? placeOf(event), placeOf(event)].sort((a, b) => a - b);
  let anchor;
  picture.onpointerdown = (event) => {
    anchor = placeOf(event);
    picture.setPointerCapture(event.pointerId);
  };
  picture.onpointermove = (event) => {
    const place = placeOf(event);
    cursor.replaceChildren(frame.column("cursor", ...dragged(event)));
    tooltip.replaceChildren(...linesAt(place));
    tooltip.style = frame.x(place) > (frame.left + frame.right) / 2 ? `left: ${frame.left + 8}px` : "right: 8px";
    tooltip.hidden = false;
  };
  picture.onpointerup = (event) => {
    const [first, last] = dragged(event);
    anchor = undefined;
    if (first < last) zoom([first, last]);
  };
  picture.onpointerleave = () => {
    anchor = undefined;
    tooltip.hidden = true;
    cursor.replaceChildren();
  };
  picture.ondblclick = () => zoom();
  return tooltip;
}

/** The changes that it marks are those of the first series. */
function chart(allShown, metric, range, width, zoom) {
  const height = 340;
  const extent = extentOf(allShown.map((series) => pointsIn(series.track(metric), range)));
  const frame = new Frame(range, extent, { left: 70, right: width - 4, top: 10, bottom: height - 40 });
  const steps = (allShown[0]?.changes(metric, range) ?? []).map(
    ({ good, bad, before, after }) => frame.column(after > before ? "step" : "step down", good + 0.5, bad - 0.5));
  const picture = shape("svg", { width, height, role: "img", "aria-label": `${metricText(metric)} by commit` },
    ...axes(frame, metric), ...steps, ...allShown.map((series) => seriesShape(frame, series, metric)).reverse());
  return element("div", { id: "chart" }, picture, followPointer(picture, frame, (place) => tooltipLines(allShown, metric, place), zoom));
}
