// Draws the timeline. Each column of pixels shows the fullest state in it, so no zoom hides a spike.

const MARGIN = {left: 58, right: 12, top: 22, bottom: 30};

// For each column, the index of the highest value in force during it, or -1. `sign` -1 gives the lowest.
function extremes(times, values, [from, to], columns, sign = 1) {
  const picks = new Int32Array(columns).fill(-1);
  let next = firstWhere(times.length, i => times[i] >= from);
  for (let x = 0; x < columns && next <= times.length; x++) {
    const end = x === columns - 1 ? to + 0.5 : from + ((x + 1) * (to - from)) / columns;
    if (x && next === times.length) break;
    let best = next - 1;
    for (; next < times.length && times[next] < end; next++)
      if (best < 0 || !(sign * values[next] < sign * values[best])) best = next;
    picks[x] = best;
  }
  return picks;
}

function highest(times, values, range, columns, sign) {
  return Float64Array.from(extremes(times, values, range, columns, sign), row => values[row] ?? NaN);
}

function plotFor(canvas, range, margin) {
  const {ctx, width, height} = contextOf(canvas);
  const left = margin.left, columns = Math.max(1, width - left - margin.right), floor = height - margin.bottom;
  const plot = {ctx, width, left, columns, floor, range, roof: margin.top, top: 1};
  plot.x = time => left + ((time - range[0]) / (range[1] - range[0])) * columns;
  plot.time = x => range[0] + ((x - left) / columns) * (range[1] - range[0]);
  plot.y = bytes => floor - (clamp(bytes, 0, plot.top) / plot.top) * (floor - plot.roof);
  return plot;
}

function fillBetween({ctx, left, columns, y}, low, high, color, alpha = 1) {
  ctx.fillStyle = paint(color);
  ctx.globalAlpha = alpha;
  for (let x = 0; x < columns; x++) {
    const bottom = low ? low[x] : 0;
    if (high[x] > bottom) ctx.fillRect(left + x, y(high[x]), 1, y(bottom) - y(high[x]));
  }
  ctx.globalAlpha = 1;
}

function strokeSteps({ctx, left, columns, y}, values, color, width, dash = []) {
  ctx.beginPath();
  for (let x = 0; x < columns; x++) {
    if (!(values[x] >= 0)) continue;
    ctx[values[x - 1] >= 0 ? "lineTo" : "moveTo"](left + x, y(values[x]));
    ctx.lineTo(left + x + 1, y(values[x]));
  }
  stroke(ctx, color, width, dash);
}

function stroke(ctx, color, width, dash = []) {
  Object.assign(ctx, {strokeStyle: paint(color), lineWidth: width, lineJoin: "round"});
  ctx.setLineDash(dash);
  ctx.stroke();
}

function rule(ctx, x0, y0, x1, y1, ...style) {
  ctx.beginPath();
  ctx.moveTo(x0, y0);
  ctx.lineTo(x1, y1);
  stroke(ctx, ...style);
}

function label(ctx, text, x, y, color, textAlign = "center") {
  Object.assign(ctx, {fillStyle: paint(color), textAlign, textBaseline: "middle"});
  ctx.fillText(text, x, y);
}

function roundStep(least) {
  const power = 10 ** Math.floor(Math.log10(Math.max(least, 1)));
  return [1, 2, 5, 10].map(factor => factor * power).find(step => step >= least);
}

function drawAxes(plot) {
  const {ctx, left, columns, floor, range, top} = plot;
  const unit = 1024 ** Math.floor(Math.log2(Math.max(top / 4, 1)) / 10), bytesStep = roundStep(top / unit / 6) * unit;
  for (let bytes = 0; bytes <= top; bytes += bytesStep) {
    const y = Math.round(plot.y(bytes)) + 0.5;
    rule(ctx, left, y, left + columns, y, "rule", 1);
    label(ctx, bytes ? size(bytes).replace(/\.?0+ /, m => (bytes < 1024 ? m : " ")) : "0", left - 8, y, "soft", "right");
  }
  const least = ((range[1] - range[0]) * 100) / columns;
  const [scale, name] = least > 1800e6 ? [3600e6, "h"] : least > 50e6 ? [60e6, "min"] : [1e6, "s"];
  const step = scale > 1e6 ? roundStep(least / scale) * scale : roundStep(least);
  const decimals = Math.max(0, Math.ceil(-Math.log10(step / scale) - 1e-9));
  for (let time = Math.ceil(range[0] / step) * step; time <= range[1]; time += step) {
    const text = `${(time / scale).toFixed(decimals)} ${name}`;
    label(ctx, text, Math.min(plot.x(time), plot.width - ctx.measureText(text).width / 2), floor + 19, "soft");
  }
}

function drawBands(plot, {rows}, stacking, picks, allocated) {
  let low = new Float64Array(plot.columns);
  for (const band of bandsUpward(stacking)) {
    const high = low.map((bytes, x) => Math.min(bytes + Math.max(band.bytes[picks[x]] ?? 0, 0), allocated[x]));
    fillBetween(plot, low, high, band.color);
    low = high;
  }
  // What comes and goes within a column is paler than what stays throughout it.
  fillBetween(plot, highest(rows.time, rows.allocated, plot.range, plot.columns, -1), allocated, "card", 0.42);
}

function stepName({first, noun}, index) {
  const last = first[index + 1] - 1;
  return `${noun} ${digits(first[index])}${last > first[index] ? ` to ${digits(last)}` : ""}`;
}

// As many boundaries as there is room for, at round numbers where the steps allow.
function drawSteps(plot, {steps, stepAt}) {
  const {ctx, left, columns, floor, roof, range} = plot, from = Math.max(0, stepAt(range[0])), to = stepAt(range[1]);
  if (to < 0) return;
  const spread = Math.min(columns, plot.x(steps.start[to]) - plot.x(steps.start[from]));
  const every = roundStep(((steps.first[to] - steps.first[from]) * (ctx.measureText(steps.noun).width + 56)) / Math.max(spread, 1));
  for (let i = from, free = left; i <= to; i++) {
    const x = Math.round(plot.x(steps.start[i])) + 0.5, text = `${steps.noun} ${digits(steps.first[i])}`;
    const isRound = !i || Math.floor(steps.first[i] / every) > Math.floor(steps.first[i - 1] / every);
    if (x < left) continue;
    if (spread / (to - from) > 5) rule(ctx, x, floor + 27, x, floor + 31, "rest", 1);
    if (!isRound || x < free) continue;
    ctx.globalAlpha = 0.3;
    rule(ctx, x, roof, x, floor, "ink", 1, [1, 3]);
    ctx.globalAlpha = 1;
    rule(ctx, x, floor + 27, x, floor + 42, "soft", 1);
    free = x + ctx.measureText(text).width + 12;
    if (free - 8 < plot.width) label(ctx, text, x + 4, floor + 38, "soft", "left");
  }
}

function drawEvicted(plot, detailedFrom) {
  const {ctx, left, roof, floor} = plot, edge = Math.min(plot.x(detailedFrom), left + plot.columns);
  if (!detailedFrom || edge <= left) return;
  rule(ctx, edge, roof, edge, floor, "soft", 1, [2, 3]);
  if (edge - left > 170) label(ctx, "overwritten: totals only", (left + edge) / 2, floor - 12, "ink");
}

function drawFlags(plot, {rows, flagged, lastWith}) {
  const {ctx, left, columns, roof, floor} = plot, inside = x => x >= left && x <= left + columns;
  let free = Infinity;
  for (const row of flagged.filter(row => rows.flags[row] & OOM).reverse()) {
    const x = plot.x(rows.time[row]);
    if (!inside(x)) continue;
    rule(ctx, x, roof - 4, x, floor, "bad", 1.5);
    if (x < free) label(ctx, "OOM", Math.min(x, plot.width - 16), roof - 12, "bad"), (free = x - 40);
  }
  const peak = lastWith(PEAK), x = plot.x(rows.time[peak]), y = plot.y(rows.allocated[peak]);
  if (!inside(x)) return;
  ctx.beginPath();
  ctx.arc(x, y, 3.5, 0, 2 * Math.PI);
  stroke(ctx, "ink", 1.5);
  const side = x - left > 50 ? -1 : 1;
  Object.assign(ctx, {strokeStyle: paint("card"), lineWidth: 4, textAlign: "center", textBaseline: "middle"});
  ctx.strokeText("peak", x + side * 22, y - 2);
  label(ctx, "peak", x + side * 22, y - 2, "ink");
}

function drawHeld(plot, {rows, held}, picked) {
  const {ctx, left, columns, roof, floor} = plot, inside = x => x >= left && x <= left + columns;
  ctx.fillStyle = paint("rest");
  for (const x of new Set(held.map(row => Math.floor(plot.x(rows.time[row]))))) if (inside(x)) ctx.fillRect(x, floor + 3, 1, 4);
  const x = plot.x(rows.time[picked]);
  if (!inside(x)) return;
  if (!(rows.flags[picked] & OOM)) rule(ctx, x, roof, x, floor, "ink", 1, [4, 3]);
  ctx.fillStyle = paint("ink");
  ctx.fill(new Path2D(`M${x} ${floor + 1}l5 9h-10z`));
}

function drawChart({process, device, range, moment, search, stacking, baseline}) {
  const plot = plotFor($("chart"), range, {...MARGIN, bottom: device.steps ? 46 : MARGIN.bottom}), {ctx, left, columns} = plot, {rows, capacity} = device;
  const curve = values => highest(rows.time, values, range, columns);
  const picks = (plot.picks = extremes(rows.time, rows.allocated, range, columns));
  const allocated = curve(rows.allocated), reserved = curve(rows.reserved);
  const other = baseline && highest(baseline.times, baseline.device.rows.allocated, range, columns);
  const most = [reserved, allocated, other ?? []].reduce((most, values) => values.reduce((a, b) => (b > a ? b : a), most), 1);
  plot.showsCapacity = capacity > 0 && most >= capacity / 3;
  plot.top = Math.max(most, plot.showsCapacity ? capacity : 0) * 1.06;

  drawAxes(plot);
  fillBetween(plot, allocated, reserved, "idle", 0.6);
  fillBetween(plot, allocated, allocated.map((bytes, x) => bytes + rows.stranded[picks[x]]), "stranded", 0.85);
  drawBands(plot, device, stacking, picks, allocated);
  strokeSteps(plot, reserved, "soft", 1);
  strokeSteps(plot, allocated, "ink", 0.6);
  if (other) strokeSteps(plot, other, "card", 3.5), strokeSteps(plot, other, "ink", 1.6, [5, 3]);
  if (search) {
    const held = device.held.filter(row => rows.moment[row] >= 0);
    const matched = highest(held.map(row => rows.time[row]), held.map(row => search.curve[rows.moment[row]]), range, columns);
    strokeSteps(plot, matched, "card", 4);
    strokeSteps(plot, matched, "match", 2);
  }
  if (plot.showsCapacity) rule(ctx, left, plot.y(capacity), left + columns, plot.y(capacity), "bad", 1, [5, 4]);
  if (device.steps) drawSteps(plot, device);
  drawEvicted(plot, process.detailedFrom);
  drawFlags(plot, device);
  drawHeld(plot, device, moment.row);
  return plot;
}

function drawOverview({device: {rows}, range, whole}) {
  const plot = plotFor($("overview"), whole, {...MARGIN, top: 2, bottom: 1}), {ctx, floor} = plot;
  const allocated = highest(rows.time, rows.allocated, whole, plot.columns);
  plot.top = allocated.reduce((a, b) => (b > a ? b : a), 1);
  fillBetween(plot, null, allocated, "rest", 0.6);
  const from = plot.x(range[0]), width = Math.max(2, plot.x(range[1]) - from);
  ctx.beginPath();
  ctx.roundRect(from, 0.5, width, floor, 3);
  stroke(ctx, "accent", 1);
  Object.assign(ctx, {fillStyle: paint("accent"), globalAlpha: 0.1});
  ctx.fill();
  return plot;
}
