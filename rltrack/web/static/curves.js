// The view of curves. Its controls are read from the link, and written back to it.

const ELAPSED = "@seconds";
const AGAINST = "@metric:";
const USUAL_SMOOTHING = 40;
const WIDEST_SMOOTHING = 0.06; // Of the visible range.

function axisName(axis) {
  return axis === ELAPSED ? "seconds" : axis.replace(AGAINST, "");
}

function curveSettings(catalogue) {
  const { parameters } = here();
  const ids = parameters.has("run") ? parameters.getAll("run") : catalogue.first;
  const runs = catalogue.runs.filter((run) => ids.includes(run.id));
  const logged = runs.flatMap((run) => run.axes);
  const names = new Set(logged.map(([name]) => name));
  const metrics = catalogue.metrics.filter((name) => names.has(name));
  const among = (name, choices) => choices.find((c) => c === parameters.get(name)) ?? choices[0];
  const metric = among("metric", metrics);
  const own = new Set(logged.flatMap(([name, axes]) => (name === metric ? axes : [])));
  const others = source.isLive ? metrics.filter((name) => name !== metric) : [];
  const axes = [...own, ELAPSED, ...others.map((name) => AGAINST + name)];
  const window = ["from", "to"].map((end) => parseFloat(parameters.get(end)));
  return {
    runs,
    metrics,
    metric,
    axes,
    axis: among("x", axes),
    window: window[0] < window[1] ? window : null,
    smooth: Number(parameters.get("smooth") ?? USUAL_SMOOTHING),
    bands: parameters.get("bands") !== "0",
    log: parameters.get("log") === "1",
  };
}

function fillControls({ elements }, settings) {
  const offer = (select, values, chosen, text) => {
    if (select.dataset.offered !== JSON.stringify(values)) {
      select.dataset.offered = JSON.stringify(values);
      select.replaceChildren(...values.map((value) => new Option(text(value), value)));
    }
    select.value = chosen;
  };
  offer(elements.metric, settings.metrics, settings.metric, String);
  offer(elements.x, settings.axes, settings.axis, axisName);
  elements.smooth.value = settings.smooth;
  elements.bands.checked = settings.bands;
  elements.log.checked = settings.log;
  for (const box of [...elements].filter((each) => each.name === "run")) {
    box.checked = settings.runs.some((run) => run.id === box.value);
  }
}

function extentOf(traces) {
  const ends = traces.flatMap((trace) => (trace.x.length ? [trace.x[0], trace.x.at(-1)] : []));
  return [Math.min(...ends), Math.max(...ends)];
}

// Each bundle gets one colour: a run's series, or those of a group's seeds.
function bundled(traces, settings, groups) {
  const [bundles, seen] = [new Map(), new Map()];
  for (const trace of traces) {
    const run = settings.runs.find((each) => each.id === trace.run);
    const place = settings.bands ? groups.findIndex((each) => each.runs.includes(run.id)) : -1;
    const tags = Object.entries(trace.tags).map(([name, value]) => ` ${name}=${value}`);
    // In seconds, a metric that was logged along two axes is two series with the same tags.
    const nth = (seen.get(run.id + tags) ?? 0) + 1;
    seen.set(run.id + tags, nth);
    if (nth > 1) tags.push(` (${nth})`);
    const key = `${place < 0 ? run.id : place}${tags}`;
    const bundle = bundles.get(key) ?? { name: run.name + tags.join(""), members: [] };
    if (bundle.members.length) bundle.name = groups[place].name + tags.join("");
    bundle.members.push({ ...trace, run });
    bundles.set(key, bundle);
  }
  return [...bundles.values()];
}

function linesOf({ name, members }, color, reach, opacity) {
  const line = ({ x, y }, width, others) => ({
    x,
    y,
    name: plainly(name),
    mode: x.length === 1 ? "markers" : "lines",
    line: { color, width },
    hovertemplate: "%{x}: %{y:.5~g}",
    ...others,
  });
  const drawn = members.filter((each) => each.x.length);
  if (!drawn.length) return [];
  if (members.length === 1 && !reach) return [line(drawn[0], 1.5)];
  const raw = drawn.map((each) => line(each, 1, { opacity, name: plainly(each.run.name) }));
  const smooth = drawn.map((t) => ({ x: t.mean_x, y: smoothed(t.mean_x, t.mean_y, reach) }));
  const { x, mean, low, high } = bandOf(smooth);
  const outline = { x: [...x, ...x.toReversed()], y: [...high, ...low.toReversed()] };
  const filled = { fill: "toself", fillcolor: `${color}40`, hoverinfo: "skip", hovertemplate: "" };
  const band = drawn.length > 1 ? [line(outline, 0, { ...filled, zorder: 1 })] : [];
  return [...raw, ...band, line({ x, y: mean }, 2.25, { zorder: 2 })];
}

// Plotly takes most of a second to start, so the first curves are shown without it meanwhile.
function sketch(chart, bundles) {
  const traces = bundles.flatMap((bundle) => bundle.members);
  const [left, right] = extentOf(traces);
  const low = Math.min(...traces.map((trace) => Math.min(...trace.y)));
  const high = Math.max(...traces.map((trace) => Math.max(...trace.y)));
  const [width, height] = [chart.clientWidth, chart.clientHeight];
  const canvas = element("canvas", { width, height });
  const pen = canvas.getContext("2d");
  bundles.forEach(({ members }, place) => {
    pen.strokeStyle = `${colourOf(place)}70`;
    for (const { x, y } of members) {
      pen.beginPath();
      x.forEach((at, point) => {
        const [across, up] = [(at - left) / (right - left), (y[point] - low) / (high - low)];
        pen.lineTo(60 + across * (width - 80), height - 70 - up * (height - 102));
      });
      pen.stroke();
    }
  });
  chart.replaceChildren(canvas);
}

function legendEntry({ name, members }, colour) {
  const total = (key) => members.reduce((sum, each) => sum + each[key], 0);
  const points = total("points");
  const notes = [`${points.toLocaleString("en")} ${points === 1 ? "point" : "points"}`];
  if (members.length > 1) notes.unshift(`mean and range of ${members.length} seeds`);
  if (total("non_finite")) notes.push(`${total("non_finite").toLocaleString("en")} not finite`);
  const states = new Set(members.map((each) => each.run.state));
  states.delete("current");
  const badges = [...states].map((word) => {
    const badge = element("span", { className: "badge" }, word);
    badge.dataset.word = word;
    return badge;
  });
  const swatch = element("i", { style: `background: ${colour}` });
  return element("li", {}, swatch, element("b", {}, name), notes.join(", "), ...badges);
}

function cautionFor({ runs, metric, axis }, traces) {
  if (!runs.length) return "Choose a run to draw.";
  const missing = runs.filter((run) => !traces.some((trace) => trace.run === run.id));
  const names = missing.slice(0, 5).map((run) => run.name);
  const environments = new Set(runs.map((run) => String(run.environments)));
  return [
    environments.size > 1 ? "These ran on different environments or versions." : "",
    names.length ? `No ${metric ?? "metric"} by ${axisName(axis)} in ${names.join(", ")}.` : "",
  ].join(" ");
}

function mountCurves(form) {
  const catalogue = JSON.parse(form.dataset.catalogue);
  const [chart, caution] = [".chart", "#caution"].map((selector) => form.querySelector(selector));
  let [traces, settings, turn] = [[], null, 0];

  function warn(text) {
    caution.textContent = text;
    caution.hidden = !text.trim();
  }

  async function draw() {
    const [start, end] = settings.window ?? extentOf(traces);
    const reach = (end - start) * WIDEST_SMOOTHING * (settings.smooth / 100) ** 2;
    const bundles = bundled(traces, settings, catalogue.groups);
    const faint = Math.max(0.3 / traces.length, 0.06); // Many raw lines add up.
    const lines = bundles.flatMap((each, place) => linesOf(each, colourOf(place), reach, faint));
    const entries = bundles.map((bundle, place) => legendEntry(bundle, colourOf(place)));
    form.querySelector(".legend").replaceChildren(...entries);
    warn(cautionFor(settings, traces));
    const title = (text) => ({ text: plainly(text ?? ""), standoff: 10 });
    const layout = chartLayout(
      { title: title(axisName(settings.axis)), range: settings.window?.slice() },
      { title: title(settings.metric), type: settings.log ? "log" : "linear", fixedrange: true },
      { showlegend: false },
    );
    const isFirst = !chart.on;
    if (isFirst) chart.replaceChildren();
    await Plotly.react(chart, lines, layout, { ...CHART_OPTIONS, doubleClick: "autosize" });
    if (isFirst) chart.on("plotly_relayout", onDrag);
  }

  async function load() {
    const [ours, wanted] = [++turn, curveSettings(catalogue)];
    fillControls(form, wanted);
    form.ariaBusy = true;
    const ids = wanted.runs.map((run) => run.id);
    try {
      const points = source.traces(ids, wanted.metric, wanted.axis, wanted.window).then((found) => {
        if (!globalThis.Plotly) sketch(chart, bundled(found, wanted, catalogue.groups));
        return found;
      });
      const [found] = await Promise.all([points, source.plotly()]);
      if (ours !== turn || !form.isConnected) return;
      [traces, settings] = [found, wanted];
      await draw();
    } catch (error) {
      warn(error.message);
    }
    form.ariaBusy = ours !== turn;
  }

  function zoom([from, to]) {
    remember({ from, to });
    load();
  }

  function onDrag(moved) {
    if ("xaxis.autorange" in moved) zoom([]);
    else if (Object.keys(moved).some((key) => key.startsWith("xaxis.range"))) {
      zoom(chart.layout.xaxis.range);
    }
  }

  const moves = { in: [0.25, -0.25], out: [-0.5, 0.5], earlier: [-0.5, -0.5], later: [0.5, 0.5] };
  form.querySelector(".zoom").onclick = ({ target }) => {
    const ends = curveSettings(catalogue).window ?? extentOf(traces);
    const shifted = moves[target.id]?.map((share, end) => ends[end] + share * (ends[1] - ends[0]));
    if (target.matches("button")) zoom(shifted ?? []);
  };
  form.onsubmit = (event) => event.preventDefault();
  form.oninput = ({ target: { name, type, value, checked } }) => {
    const picked = new FormData(form).getAll("run");
    if (name === "run") remember({ run: picked.length ? picked : "" });
    else remember({ [name]: type === "checkbox" ? Number(checked) : value });
    if (name === "x") remember({ from: null, to: null });
    if (!settings || ["run", "metric", "x"].includes(name)) return load();
    const { smooth, bands, log } = curveSettings(catalogue);
    Object.assign(settings, { smooth, bands, log });
    draw();
  };
  return load;
}
