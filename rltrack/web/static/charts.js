// What all charts share, and the small ones whose points come with their view.

const CHART_OPTIONS = { displayModeBar: false, responsive: true, showTips: false };
const COLOURS = 8;

function themed(name) {
  return getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
}

function colourOf(place) {
  return themed(`series-${place % COLOURS}`);
}

// Plotly reads tags and links in its text.
function plainly(text) {
  return String(text).replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
}

function chartLayout(xaxis, yaxis, others) {
  const axis = {
    gridcolor: themed("line"),
    zeroline: false,
    automargin: true,
    exponentformat: "SI",
    ticklabelstandoff: 6,
  };
  return {
    font: { family: themed("font"), size: 12, color: themed("quiet") },
    paper_bgcolor: "transparent",
    plot_bgcolor: "transparent",
    margin: { l: 52, r: 20, t: 16, b: 44 },
    hoverlabel: { bgcolor: themed("card"), font: { color: themed("text") }, namelength: -1 },
    xaxis: { ...axis, ...xaxis },
    yaxis: { ...axis, ...yaxis },
    ...others,
  };
}

async function drawSmallChart(target) {
  await source.plotly();
  if (!target.isConnected) return;
  const { x, series, title } = JSON.parse(target.dataset.chart);
  const isNamed = typeof x[0] === "string";
  const places = x.map((_, place) => place);
  const labelled = places.filter((place) => place % Math.ceil(x.length / 10) === 0);
  const ticks = { tickvals: labelled, ticktext: labelled.map((place) => plainly(x[place])) };
  const lines = series.map(([name, y], place) => ({
    x: isNamed ? places : x,
    y,
    text: x.map(plainly),
    name: plainly(name),
    hovertemplate: "%{text}: %{y:.4~g}",
    mode: "lines+markers",
    connectgaps: true,
    line: { color: colourOf(series.length > 1 ? place : 2), width: 2 },
  }));
  const layout = chartLayout(
    { title: { text: title, standoff: 4 }, fixedrange: true, showgrid: false, ...(isNamed && ticks) },
    { fixedrange: true },
    { showlegend: true, legend: { orientation: "h", x: 0, y: 1, yanchor: "bottom" } },
  );
  await Plotly.react(target, lines, layout, CHART_OPTIONS);
}
