"use strict";
// Draws the report's charts. Text from the data is inserted only as text nodes, never as markup.

const data = JSON.parse(document.getElementById("data").textContent);
const state = { world: 0, log: null, hidden: new Set(), agent: null, pair: 0, hour: null };
const MAX_BAND_COUNT = 7; // with more curves than this, a band is shown only on hover
const STATUS_COLORS = ["#b9dcef", "#d55e00", "#e69f00", "#cc79a7", "#009e73", "#8793a1", "#222222"];
const DRIVEN_COLOR = "#0072b2",
  BEST_COLOR = "#d55e00";

// Elements and numbers

function populateElement(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node[name] = value;
    else node.setAttribute(name, value);
  }
  node.append(...children.flat(2).filter((child) => child || child === 0));
  return node;
}
const createHtml = (tag, attributes = {}, ...children) =>
  populateElement(document.createElement(tag), attributes, children);
const createSvg = (tag, attributes = {}, ...children) =>
  populateElement(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
const createHeading = (title, ...controls) =>
  createHtml("div", { class: "heading" }, createHtml("h2", {}, title), controls);
const createNote = (text) => createHtml("p", {}, text);
const isDefined = (value) => value !== null && value !== undefined;
const getExtent = (values) => values.reduce(([a, b], v) => [Math.min(a, v), Math.max(b, v)], [Infinity, -Infinity]);
const formatNumber = (v) =>
  v.toLocaleString("en", Math.abs(v) < 100 ? { maximumSignificantDigits: 3 } : { maximumFractionDigits: 0 });
const formatTime = (s) =>
  [Math.floor(Math.round(s / 60) / 60), Math.round(s / 60) % 60].map((n) => String(n).padStart(2, "0")).join(":");
const measurementContext = document.createElement("canvas").getContext("2d");
measurementContext.font = `12px ${getComputedStyle(document.body).fontFamily}`;
const measureText = (text) => measurementContext.measureText(text).width;

/** Truncate `text` in the middle to fit `width`, because similar SPECs differ at their start or end. */
function truncateText(text, width) {
  let truncated = text;
  for (let keptLength = text.length >> 1; measureText(truncated) > width && keptLength > 1; keptLength--) {
    truncated = `${text.slice(0, keptLength)}…${text.slice(-keptLength)}`;
  }
  return truncated;
}

function getStrokeAttributes(agent) {
  const { color, dashes } = data.agents[agent];
  return { stroke: color, "stroke-dasharray": dashes.map((length) => 2 * length).join(" ") };
}

const createSwatch = (agent) =>
  createSvg(
    "svg",
    { class: "swatch", width: 26, height: 8 },
    createSvg("path", { class: "curve", d: "M0 4H26", ...getStrokeAttributes(agent) }),
  );

function createButtonGroup(labels, selected, onSelect) {
  const createButton = (label, i) =>
    createHtml("button", { "aria-pressed": i === selected, onclick: () => onSelect(i) }, label);
  return createHtml("div", { class: "button-group" }, labels.map(createButton));
}

// Scales

function createLinearScale(low, high, count, { steps = [1, 2, 5, 10], unit = null, round = true } = {}) {
  if (!(high > low)) high = low + 1;
  const rawStep = (high - low) / count,
    base = unit ?? 10 ** Math.floor(Math.log10(rawStep));
  const step = base * (steps.find((factor) => factor * base >= rawStep) ?? steps.at(-1));
  if (round) [low, high] = [Math.floor(low / step) * step, Math.ceil(high / step) * step];
  const ticks = [];
  for (let n = Math.ceil(low / step - 1e-9); n <= high / step + 1e-9; n++) ticks.push(n * step + 0);
  return { ticks, normalize: (value) => (value - low) / (high - low) };
}

function createLogScale(minimum, maximum) {
  const low = Math.floor(Math.log10(minimum)),
    high = Math.max(Math.log10(maximum) + 0.05, low + 1),
    ticks = [];
  for (let power = low; power <= high; power++) ticks.push(10 ** power, ...(high - low < 3.5 ? [3 * 10 ** power] : []));
  const normalize = (value) => (Math.log10(Math.max(value, 10 ** (low - 2))) - low) / (high - low);
  return { ticks: ticks.filter((tick) => normalize(tick) <= 1), normalize };
}

// Charts

const tooltip = document.body.appendChild(createHtml("div", { class: "tooltip", hidden: "" }));

function showTooltip(event, title, entries) {
  const createEntry = ([agent, value]) =>
    createHtml("div", {}, createSwatch(agent), data.agents[agent].name, createHtml("b", {}, formatNumber(value)));
  tooltip.replaceChildren(
    createHtml("strong", {}, title),
    ...entries
      .filter(([, v]) => isDefined(v))
      .sort((a, b) => b[1] - a[1])
      .map(createEntry),
  );
  tooltip.hidden = false;
  const left =
    event.clientX + 16 + tooltip.offsetWidth > innerWidth
      ? event.clientX - 16 - tooltip.offsetWidth
      : event.clientX + 16;
  tooltip.style.left = `${Math.max(left, 0)}px`;
  tooltip.style.top = `${Math.max(Math.min(event.clientY, innerHeight - tooltip.offsetHeight - 8), 0)}px`;
}

/** Move the ascending `targets` at least `minDistance` apart, within `first` and `last`. */
function separatePositions(targets, minDistance, first, last) {
  const positions = [];
  for (const y of targets) positions.push(Math.max(y, (positions.at(-1) ?? first - minDistance) + minDistance));
  for (let i = positions.length - 1; i >= 0; i--)
    positions[i] = Math.min(positions[i], (positions[i + 1] ?? last + minDistance) - minDistance);
  return positions;
}

let clipCount = 0;

/** Create a chart of lines over shared `xs`, each labeled at its end. A line is { agent, ys, low?, high? }; without an agent it has a `name`. */
function createLineChart({ width, height, xs, lines, x, y, formatX, xTitle, label, marks = [] }) {
  const names = lines.map((line) => line.name ?? data.agents[line.agent].name);
  const labelWidth = Math.min(Math.max(...names.map(measureText)), width * 0.3);
  const left = Math.max(...y.ticks.map((tick) => measureText(formatNumber(tick)))) + 10,
    right = width - labelWidth - 26,
    top = 10;
  const bottom = Math.max(height, 14 * lines.length + 50) - 38,
    clip = `clip${clipCount++}`;
  const toPixelX = (value) => left + x.normalize(value) * (right - left),
    toPixelY = (value) => bottom - y.normalize(value) * (bottom - top);
  const formatPoint = (value, i) => `${toPixelX(xs[i]).toFixed(1)} ${toPixelY(value).toFixed(1)}`;
  const formatLinePath = (ys) =>
    ys.map((v, i) => (isDefined(v) ? `${isDefined(ys[i - 1]) ? "L" : "M"}${formatPoint(v, i)}` : "")).join("");
  const formatBandPath = ({ low, high }) => {
    const indices = [...xs.keys()].filter((i) => isDefined(low[i]) && isDefined(high[i]));
    return (
      indices.length &&
      `M${[...indices.map((i) => formatPoint(low[i], i)), ...indices.reverse().map((i) => formatPoint(high[i], i))].join("L")}Z`
    );
  };
  const ends = lines.map((line, i) => ({
    line,
    name: names[i],
    end: Math.min(toPixelY(line.ys.findLast(isDefined)), bottom),
  }));
  ends.sort((a, b) => a.end - b.end);
  const labelPositions = separatePositions(
    ends.map(({ end }) => end),
    14,
    top,
    bottom,
  );
  const lineGroups = ends.map(({ line, name, end }, i) => {
    const style = isDefined(line.agent)
      ? getStrokeAttributes(line.agent)
      : { stroke: "#8793a1", "stroke-dasharray": "2 3" };
    const area = line.low && formatBandPath(line),
      isIsolated = (v, j) => isDefined(v) && !isDefined(line.ys[j - 1]) && !isDefined(line.ys[j + 1]);
    return createSvg(
      "g",
      isDefined(line.agent) ? { "data-agent": line.agent } : {},
      createSvg(
        "g",
        { "clip-path": `url(#${clip})` },
        area
          ? createSvg("path", {
              class: lines.length > MAX_BAND_COUNT ? "band on-hover" : "band",
              d: area,
              fill: style.stroke,
              "pointer-events": "none",
            })
          : null,
        createSvg("path", { class: "curve", d: formatLinePath(line.ys), ...style }),
        line.ys.map(
          (v, j) =>
            isIsolated(v, j) &&
            createSvg("circle", { cx: toPixelX(xs[j]), cy: toPixelY(v), r: 2.5, fill: style.stroke }),
        ),
      ),
      createSvg("path", {
        d: `M${right + 2} ${end}L${right + 14} ${labelPositions[i]}h5`,
        fill: "none",
        stroke: style.stroke,
      }),
      createSvg(
        "text",
        { class: "name", x: right + 23, y: labelPositions[i] + 4 },
        createSvg("title", {}, name),
        truncateText(name, labelWidth),
      ),
    );
  });
  const handlePointerMove = (event) => {
    const pointerX = event.clientX - event.currentTarget.getBoundingClientRect().left;
    const i = xs.reduce(
      (best, value, j) => (Math.abs(toPixelX(value) - pointerX) < Math.abs(toPixelX(xs[best]) - pointerX) ? j : best),
      0,
    );
    if (pointerX > right) tooltip.hidden = true;
    else
      showTooltip(
        event,
        `${xTitle}: ${formatX(xs[i])}`,
        lines.filter((l) => isDefined(l.agent)).map((l) => [l.agent, l.ys[i]]),
      );
  };
  return createSvg(
    "svg",
    {
      width,
      height: bottom + 38,
      role: "img",
      "aria-label": label,
      onpointermove: handlePointerMove,
      onpointerleave: () => (tooltip.hidden = true),
    },
    createSvg(
      "clipPath",
      { id: clip },
      createSvg("rect", { x: left - 3, y: 0, width: right - left + 6, height: bottom + 1 }),
    ),
    y.ticks.map((tick) => [
      createSvg("path", { class: "grid", d: `M${left} ${toPixelY(tick)}H${right}` }),
      createSvg("text", { x: left - 7, y: toPixelY(tick) + 4, "text-anchor": "end" }, formatNumber(tick)),
    ]),
    x.ticks.map((tick) =>
      createSvg("text", { x: toPixelX(tick), y: bottom + 17, "text-anchor": "middle" }, formatX(tick)),
    ),
    createSvg("text", { x: (left + right) / 2, y: bottom + 34, "text-anchor": "middle" }, xTitle),
    marks.map(([position, text]) => [
      createSvg("path", { class: "mark", d: `M${toPixelX(position)} ${top}V${bottom}` }),
      createSvg("text", { x: toPixelX(position) + 4, y: top + 12 }, text),
    ]),
    lineGroups,
  );
}

/** Create a chart with a row for each agent. `createMark` draws around y = 0, and `formatValue` gives the text at the row's end. */
function createRowChart({ width, height = 0, rows, x, formatX = formatNumber, xTitle, createMark, formatValue }) {
  const labelWidth = Math.min(Math.max(...rows.map((row) => measureText(data.agents[row.agent].name))), width * 0.38);
  const left = labelWidth + 14,
    right = width - Math.max(...rows.map((row) => measureText(formatValue(row)))) - 16;
  const step = Math.min(Math.max((height - 42) / rows.length, 20), 100),
    bottom = step * rows.length + 4;
  const toPixelX = (value) => left + x.normalize(value) * (right - left);
  const labelStride = Math.ceil(
    (x.ticks.length * (Math.max(...x.ticks.map((t) => measureText(formatX(t)))) + 6)) / (right - left + 30),
  );
  return createSvg(
    "svg",
    { width, height: bottom + 38, role: "img", "aria-label": xTitle },
    x.ticks.map((tick, i) => [
      createSvg("path", { class: tick === 0 ? "mark" : "grid", d: `M${toPixelX(tick)} 0V${bottom}` }),
      (i - Math.max(x.ticks.indexOf(0), 0)) % labelStride === 0 &&
        createSvg("text", { x: toPixelX(tick), y: bottom + 17, "text-anchor": "middle" }, formatX(tick)),
    ]),
    createSvg("text", { x: (left + right) / 2, y: bottom + 34, "text-anchor": "middle" }, xTitle),
    rows.map((row, i) =>
      createSvg(
        "g",
        { "data-agent": row.agent, transform: `translate(0 ${step * (i + 0.5)})` },
        createSvg(
          "text",
          { class: "name", y: 4 },
          createSvg("title", {}, data.agents[row.agent].name),
          truncateText(data.agents[row.agent].name, labelWidth),
        ),
        createMark(row, toPixelX, data.agents[row.agent].color),
        createSvg("text", { x: width, y: 4, "text-anchor": "end" }, formatValue(row)),
      ),
    ),
  );
}

const createErrorBar = (toPixelX, color, middle, low, high) => [
  isDefined(low) &&
    createSvg("path", {
      d: `M${toPixelX(low)} 0H${toPixelX(high)}`,
      stroke: color,
      "stroke-width": 5,
      "stroke-linecap": "round",
      opacity: 0.35,
    }),
  createSvg("circle", { cx: toPixelX(middle), r: 4.5, fill: color }),
];

function createTimeOfDayChart(world, rows, width, key, title, caption, extra = []) {
  const lines = [...rows.map((row) => ({ agent: row.agent, ys: row[key] })), ...extra].filter((line) =>
    line.ys?.some(isDefined),
  );
  if (!lines.length) return [];
  const xs = world.day.centers,
    half = world.day.width / 2,
    [low, high] = getExtent(lines.flatMap((line) => line.ys).filter(isDefined));
  const x = createLinearScale(xs[0] - half, xs.at(-1) + half, width / 110, {
    steps: [1, 2, 5, 10, 15, 30, 60, 120, 180, 360, 720],
    unit: 60,
    round: false,
  });
  const y = createLinearScale(key === "regret" ? 0 : low, high, 5);
  return [
    createHeading(title),
    createLineChart({ width, height: 270, xs, lines, x, y, formatX: formatTime, xTitle: "Departure", label: title }),
    createNote(caption),
  ];
}

// The map

const shapes = (() => {
  const { steps, counts } = data.roads;
  let x = 0,
    y = 0,
    offset = 0;
  return counts.map((count) => Array.from({ length: count }, () => [(x += steps[offset++]), (y += steps[offset++])]));
})();
const formatEdgePath = (edges) => edges.map((edge) => `M${shapes[edge].join("L")}`).join("");
const createRoadPath = (d, color, width, opacity = 1) =>
  createSvg("path", { class: "road", d, stroke: color, "stroke-width": width, opacity });
document.body.append(
  createSvg(
    "svg",
    { width: 0, height: 0, "aria-hidden": true },
    createSvg(
      "defs",
      {},
      createSvg(
        "g",
        { id: "roads" },
        createRoadPath(formatEdgePath([...shapes.keys()]), "#d8dde4", 0.8),
        createRoadPath(formatEdgePath(data.roads.major), "#bfc7d1", 1.2),
      ),
    ),
  ),
);

/** Compute a view box with an aspect ratio of 4:3 that contains `edges`. */
function computeViewBox(edges) {
  const points = edges.flatMap((edge) => shapes[edge]);
  const [[x0, x1], [y0, y1]] = [0, 1].map((axis) => getExtent(points.map((point) => point[axis])));
  const width = 1.14 * Math.max(x1 - x0, ((y1 - y0) * 4) / 3, 1);
  return [(x0 + x1 - width) / 2, (y0 + y1 - 0.75 * width) / 2, width, 0.75 * width];
}

function createMapPanel(map, box, layers, title, caption) {
  const unit = box[2] / 400,
    meters = createLinearScale(0, box[2] * data.roads.meters, 10).ticks[1];
  const createMarker = ([x, y], letter) =>
    createSvg(
      "g",
      { transform: `translate(${x} ${y}) scale(${unit})` },
      createSvg("circle", { r: 8.5, fill: "#1d2733", stroke: "#fff", "stroke-width": 1.5 }),
      createSvg("text", { y: 4, "text-anchor": "middle", style: "fill:#fff;font-weight:700" }, letter),
    );
  return createHtml(
    "figure",
    {},
    createSvg(
      "svg",
      { viewBox: box.join(" "), role: "img", "aria-label": title },
      createSvg("use", { href: "#roads" }),
      layers,
      createMarker(shapes[map.endpoints[0]][0], "A"),
      createMarker(shapes[map.endpoints[1]].at(-1), "B"),
      createSvg(
        "g",
        { transform: `translate(${box[0]} ${box[1] + box[3]}) scale(${unit})` },
        createSvg("path", { d: `M10 -9h${meters / data.roads.meters / unit}`, stroke: "#5b6775", "stroke-width": 1.5 }),
        createSvg("text", { x: 10, y: -14 }, meters < 1000 ? `${meters} m` : `${meters / 1000} km`),
      ),
    ),
    createHtml("figcaption", {}, createHtml("b", {}, title), caption),
  );
}

function createUsageLayers([edges, percentages]) {
  const levels = Map.groupBy(edges.keys(), (i) => Math.sqrt(percentages[i] / 100));
  return [...levels]
    .sort((a, b) => a[0] - b[0])
    .map(([level, members]) =>
      createRoadPath(formatEdgePath(members.map((i) => edges[i])), DRIVEN_COLOR, 0.8 + 3.2 * level, 0.4 + 0.6 * level),
    );
}

const formatTripRange = (first, last) =>
  first === last ? `trip ${formatNumber(first)}` : `trips ${formatNumber(first)} to ${formatNumber(last)}`;

function createSelect(label, options, selected, onSelect) {
  const menu = createHtml(
    "select",
    {
      onchange: () => {
        onSelect(Number(menu.value));
        renderPage();
      },
    },
    options.map(([value, text]) => createHtml("option", { value }, text)),
  );
  menu.value = selected;
  return createHtml("label", {}, label, menu);
}

// Section renderers, by `data-chart`. Each takes the world, the rows of the visible agents and the width.

const sectionRenderers = {
  regret(world, rows, width) {
    const title = `${data.live ? "Estimated cumulative" : "Cumulative"} regret (s)`;
    const lines = rows
      .filter((row) => row.curve)
      .map(({ agent, curve }) => ({ agent, ys: curve.mean, low: curve.low, high: curve.high }));
    if (!lines.length) return [createHeading(title), createNote("No agent shown has a regret for every trip.")];
    const xs = rows.find((row) => row.curve).curve.trips,
      [minimum, maximum] = getExtent(lines.map((line) => line.ys.at(-1)));
    const log = maximum > 0 && (state.log ?? (minimum > 0 && maximum > 12 * minimum));
    const top = Math.min(
      getExtent(lines.flatMap((line) => [line.ys.at(-1), line.high.at(-1) ?? 0]))[1],
      (lines.length > MAX_BAND_COUNT ? 1 : log ? 2 : 1.4) * maximum,
    );
    const y = log ? createLogScale(Math.max(minimum / 3, maximum / 1e5), top) : createLinearScale(0, top, 6);
    const x = createLinearScale(0, xs.at(-1), Math.min(width / 130, xs.at(-1)), { round: false });
    const band = world.band
      ? ` Band: ${world.band}${lines.length > MAX_BAND_COUNT ? ", for the agent under the pointer" : ""}.`
      : "";
    return [
      createHeading(
        title,
        createButtonGroup(["Linear", "Log"], Number(log), (i) => {
          state.log = Boolean(i);
          renderPage();
        }),
      ),
      createLineChart({
        width,
        height: Math.max(350, 20 * lines.length + 40),
        xs,
        lines,
        x,
        y,
        formatX: formatNumber,
        xTitle: "Trips",
        label: title,
        marks: world.changes,
      }),
      createNote(`Time lost against the best route at each departure.${band} Click an agent to hide it.`),
    ];
  },

  gap(world, visibleRows, width) {
    const rows = visibleRows.filter((row) => isDefined(row.gap[0]));
    if (world.rows.length < 2 || !rows.length) return [];
    const x = createLinearScale(...getExtent([0, ...rows.flatMap((row) => row.gap).filter(isDefined)]), 4, {
      round: false,
    });
    const formatCompact = (value) => value.toLocaleString("en", { notation: "compact", maximumSignificantDigits: 3 });
    const intervalNote = rows.some((row) => isDefined(row.gap[1]))
      ? " A bar is a 95% interval; one that spans zero shows no clear difference."
      : "";
    return [
      createHeading("Gap to the best agent"),
      createRowChart({
        width,
        height: 336,
        rows,
        x,
        formatX: formatCompact,
        xTitle: data.live ? "Observed seconds a trip" : "Cumulative regret (s)",
        createMark: (row, toPixelX, color) => createErrorBar(toPixelX, color, ...row.gap),
        formatValue: (row) => (row === world.rows[0] ? "best" : `+${formatCompact(row.gap[0])}`),
      }),
      createNote(`Paired by departure.${intervalNote}`),
    ];
  },

  routes(world) {
    const map = world.maps[state.pair] ?? world.maps[0];
    if (!map) return [];
    const agents = world.rows.map((row) => row.agent).filter((agent) => agent in map.driven);
    const agent = agents.includes(state.agent) ? state.agent : agents[0];
    const box = computeViewBox([
      ...map.endpoints,
      ...map.driven[agent].flatMap(([edges]) => edges),
      ...map.best.flatMap((best) => best[2]),
    ]);
    const panels = createHtml(
      "div",
      { class: "maps" },
      ["Early", "Late"].map((title, phase) =>
        createMapPanel(
          map,
          box,
          createUsageLayers(map.driven[agent][phase]),
          title,
          ` · ${formatTripRange(...map.phases[phase])}`,
        ),
      ),
    );
    const controls = [
      createSelect(
        "Agent",
        agents.map((a) => [a, data.agents[a].name]),
        agent,
        (value) => (state.agent = value),
      ),
      createSelect(
        "Pair",
        world.maps.map((m, i) => [i, String(m.pair)]),
        world.maps.indexOf(map),
        (value) => (state.pair = value),
      ),
    ];
    if (map.best.length) {
      const createBestPanel = (i) =>
        createMapPanel(
          map,
          box,
          createRoadPath(formatEdgePath(map.best[i][2]), BEST_COLOR, 4),
          `${data.live ? "Estimated best" : "Best"} at ${formatTime(map.best[i][0])}`,
          ` · ${formatNumber(map.best[i][1])} s expected${world.changes.length ? ", after the last change" : ""}`,
        );
      const distances = map.best.map(([depart]) => Math.abs(depart - (state.hour ?? 8 * 3600)));
      const selected = distances.indexOf(Math.min(...distances));
      const handleHourInput = ({ target }) => {
        state.hour = map.best[target.value][0];
        panels.lastChild.replaceWith(createBestPanel(target.value));
      };
      panels.append(createBestPanel(selected));
      controls.push(
        createHtml(
          "label",
          {},
          "Hour",
          createHtml("input", {
            type: "range",
            min: 0,
            max: map.best.length - 1,
            value: selected,
            oninput: handleHourInput,
          }),
        ),
      );
    }
    return [
      createHeading("Routes driven", controls),
      panels,
      createNote(`From A to B, with seed ${map.seed}. The wider a road, the more of the trips took it.`),
    ];
  },

  dayRegret: (world, rows, width) =>
    createTimeOfDayChart(
      world,
      rows,
      width,
      "regret",
      `${data.live ? "Estimated regret" : "Regret"} by time of day (s)`,
      "Mean for a trip, early trips included.",
    ),

  dayTravel: (world, rows, width) =>
    createTimeOfDayChart(
      world,
      rows,
      width,
      "travel",
      "Travel time by time of day (s)",
      `Mean observed time, beside the best route's expected time.${data.live ? " A trip that did not arrive counts as the longest on its pair." : ""}`,
      [{ name: "best route", ys: world.day?.best }],
    ),

  statuses(world, rows, width) {
    if (!rows.length) return [];
    const names = Object.keys(rows[0].statuses),
      countTrips = (row) => names.reduce((sum, name) => sum + row.statuses[name], 0);
    const createMark = (row, toPixelX) => {
      let from = 0;
      return names.map((name, i) => {
        const [x, to] = [toPixelX(from), toPixelX((from += (100 * row.statuses[name]) / countTrips(row)))];
        return (
          to > x &&
          createSvg(
            "rect",
            { x, y: -6, width: Math.max(to - x, 1), height: 12, fill: STATUS_COLORS[i] },
            createSvg("title", {}, `${name}: ${formatNumber(row.statuses[name])}`),
          )
        );
      });
    };
    const legend = names.map(
      (name, i) =>
        rows.some((row) => row.statuses[name]) && [
          createHtml("span", { style: `color:${STATUS_COLORS[i]}` }, "■ "),
          `${name.replace("_", " ")} `,
        ],
    );
    const formatValue = (row) => `${formatNumber(row.statuses.arrived)} of ${formatNumber(countTrips(row))} arrived`;
    return [
      createHeading("How trips ended"),
      createRowChart({
        width,
        rows,
        x: createLinearScale(0, 100, 5),
        xTitle: "Share of trips (%)",
        createMark,
        formatValue,
      }),
      createHtml("p", {}, legend),
    ];
  },

  decisions(world, visibleRows, width) {
    const rows = visibleRows.filter((row) => row.decision.every((value) => value > 0));
    if (!rows.length) return [];
    const x = createLogScale(...getExtent(rows.flatMap((row) => row.decision)));
    const createMark = ({ decision: [median, , p95] }, toPixelX, color) =>
      createErrorBar(toPixelX, color, median, median, p95);
    return [
      createHeading("Decision time"),
      createRowChart({
        width,
        rows,
        x,
        xTitle: "Milliseconds a trip",
        createMark,
        formatValue: (row) => `mean ${formatNumber(row.decision[1])}`,
      }),
      createNote("Choosing and learning. The dot is the median, and the bar reaches the 95th percentile."),
    ];
  },
};

// The page

const pages = [...document.querySelectorAll("main")];

function renderPage() {
  const world = data.worlds[state.world],
    rows = world.rows.filter((row) => !state.hidden.has(row.agent));
  pages.forEach((page, i) => (page.hidden = i !== state.world));
  if (pages.length > 1) {
    const tabs = createButtonGroup(
      pages.map((page) => page.dataset.world),
      state.world,
      (i) => {
        state.world = i;
        renderPage();
      },
    );
    document.querySelector("nav").replaceChildren(tabs);
  }
  for (const section of pages[state.world].querySelectorAll("[data-chart]")) {
    section.append(createHtml("i")); // an empty section is not laid out, and so has no width
    section.replaceChildren(...sectionRenderers[section.dataset.chart](world, rows, section.clientWidth - 36));
  }
  for (const row of document.querySelectorAll("tr[data-agent]"))
    row.classList.toggle("deselected", state.hidden.has(Number(row.dataset.agent)));
  tooltip.hidden = true;
}

const getTargetAgent = (event) => event.target.closest("[data-agent]")?.dataset.agent;
document.addEventListener("pointerover", (event) => {
  const agent = getTargetAgent(event),
    isHighlighted = isDefined(agent) && !state.hidden.has(Number(agent));
  for (const node of document.querySelectorAll("svg [data-agent]")) {
    node.classList.toggle("highlighted", node.dataset.agent === agent);
    node.classList.toggle("dimmed", isHighlighted && node.dataset.agent !== agent);
  }
});
document.addEventListener("click", (event) => {
  if (!isDefined(getTargetAgent(event)) || !getSelection().isCollapsed) return;
  if (!state.hidden.delete(Number(getTargetAgent(event)))) state.hidden.add(Number(getTargetAgent(event)));
  renderPage();
});
for (const row of document.querySelectorAll("tr[data-agent]"))
  row.cells[0].prepend(createSwatch(Number(row.dataset.agent)));
let renderedWidth = innerWidth;
addEventListener("resize", () => {
  if (renderedWidth !== (renderedWidth = innerWidth)) renderPage();
});
renderPage();
