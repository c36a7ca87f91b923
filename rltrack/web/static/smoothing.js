// Smoothing and seed bands. They change how curves look, and no verdict rests on them.

// An exponential average that looks both ways, so that it does not lag. `reach` is in units of x.
function smoothed(x, y, reach) {
  if (!(reach > 0)) return y;
  const pass = (order) => {
    const sums = [];
    let [sum, weight, last] = [0, 0, x[order[0]]];
    for (const place of order) {
      const kept = Math.exp(-Math.abs(x[place] - last) / reach);
      sums[place] = [sum * kept, weight * kept];
      [sum, weight, last] = [sum * kept + y[place], weight * kept + 1, x[place]];
    }
    return sums;
  };
  const places = x.map((_, place) => place);
  const [before, after] = [pass(places), pass(places.toReversed())];
  return y.map((own, p) => (before[p][0] + own + after[p][0]) / (before[p][1] + 1 + after[p][1]));
}

function interpolated({ x, y }, grid) {
  let next = 0;
  return grid.map((at) => {
    while (x[next] < at) next++;
    if (x[next] === at) return y[next];
    const share = (at - x[next - 1]) / (x[next] - x[next - 1]);
    return y[next - 1] + share * (y[next] - y[next - 1]);
  });
}

// The mean and the range of several lines, only where all of them have reached.
function bandOf(lines) {
  const start = Math.max(...lines.map((line) => line.x[0]));
  const end = Math.min(...lines.map((line) => line.x.at(-1)));
  const x = lines[0].x.filter((at) => at >= start && at <= end);
  const columns = lines.map((line) => interpolated(line, x));
  const across = (reduce) => x.map((_, place) => reduce(...columns.map((ys) => ys[place])));
  const mean = across((...values) => values.reduce((sum, value) => sum + value) / values.length);
  return { x, mean, low: across(Math.min), high: across(Math.max) };
}
