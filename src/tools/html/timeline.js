// The timeline's legend, pointer and keys.

let chartPlot, overviewPlot;

const bandName = ({name, isCode}) => (isCode ? siteName(name) : name);

function drawLegend({process, device, stacking, baseline, search}) {
  const line = (text, color, shape = ".line") => h("li", swatch(color, shape), text);
  const capacity = `capacity ${size(device.capacity)}${chartPlot.showsCapacity ? "" : ", off the chart"}`;
  fill($("legend"),
    bandsUpward(stacking).map(band => h("li", swatch(band.color), bandName(band), band.isRest && process.detailedFrom > 0 && ", or overwritten")));
  $("legend").classList.toggle("long", stacking.bands.some(({name}) => name.length > 40));
  fill($("curves"),
    line("allocated", "ink"),
    line("reserved", "soft"),
    device.rows.stranded.some(bytes => bytes >= 0) && h("li", swatch("stranded"), "stranded"),
    device.hasTensors && h("li", swatch("idle"), "idle"),
    device.capacity > 0 && line(capacity, "bad", ".line.dashed"),
    baseline && line(`allocated on ${memberName(baseline.process.member)}`, "ink", ".line.dashed"),
    search && line("matches, at held moments", "match"));
}

const STEP_PLURALS = {step: "Steps", pass: "Passes of the outermost loop", "micro-batch": "Micro-batches", "backward pass": "Backward passes"};

function timelineNote({process, device}) {
  const {rows, held, flagged} = device, {oom_count: failures, lost_oom} = process.report;
  const marked = process.devices.reduce((sum, {rows, flagged}) => sum + flagged.filter(row => rows.flags[row] & OOM).length, 0);
  return [
    "Click to pick a moment; drag to zoom.",
    device.steps && !device.steps.marked && `${STEP_PLURALS[device.steps.noun]} are inferred.`,
    process.thinned && `${count(process.report.events, "event")} are thinned to ${count(rows.time.length, "point")}, keeping each stretch's highest and lowest.`,
    held.length < rows.time.length && `The ticks mark the ${count(held.length, "moment")} that the page holds in full.`,
    process.detailedFrom > 0 && `The ring has wrapped: before ${seconds(process.detailedFrom)} it has only coarse totals, ` +
      "the peak's blocks, and the sites of the first and last OOM. A larger CUTRACE_SIZE keeps more.",
    marked < failures && !lost_oom && flagged.length && `Of ${count(failures, "failure")}, the earliest and latest ${marked} are marked.`,
  ].filter(Boolean).join(" ");
}

function drawTimeline() {
  chartPlot = drawChart(view);
  overviewPlot = drawOverview(view);
  drawLegend(view);
  const isWhole = view.range[0] <= view.whole[0] && view.range[1] >= view.whole[1];
  $("zoom-reset").disabled = $("zoom-out").disabled = isWhole;
}

function setRange(from, span) {
  const NARROWEST = 20, [first, last] = view.whole;
  span = Math.min(Math.max(span, NARROWEST), last - first);
  from = clamp(from, first, last - span);
  view.range = [from, from + span];
  drawTimeline();
}

// Keeps `time` where it is on the screen.
function zoom(factor, time) {
  const [from, to] = view.range, picked = view.moment.time;
  time ??= picked >= from && picked <= to ? picked : (from + to) / 2;
  setRange(time - (time - from) * factor, (to - from) * factor);
}

function showPointTip(event) {
  const {rows, steps} = view.device, row = chartPlot.picks[Math.floor(event.offsetX - chartPlot.left)];
  if (!(row >= 0)) return hideTip();
  const shown = bandsUpward(view.stacking).filter(band => band.bytes[row] > 0).reverse(), step = view.device.stepAt(rows.time[row]);
  showTip(event,
    tipRow(h("b", rowTitle(view.process, view.device, row))),
    ["allocated", "reserved", "stranded"].map(name => rows[name][row] >= 0 && tipRow(name, size(rows[name][row]))),
    view.search && rows.moment[row] >= 0 && tipRow("matches", size(view.search.curve[rows.moment[row]])),
    step >= 0 && tipRow(`floor and peak of ${stepName(steps, step)}`, `${size(steps.floor[step])} to ${size(steps.peak[step])}`),
    h("hr"),
    shown.map(band => tipRow([swatch(band.color), rows.flags[row] & COARSE ? "overwritten: only the total is left" : bandName(band)], size(band.bytes[row]))));
}

function drawSelection(from, to) {
  drawTimeline();
  const {ctx, roof, floor} = chartPlot;
  Object.assign(ctx, {fillStyle: paint("accent"), globalAlpha: 0.22});
  ctx.fillRect(from, roof, to - from, floor - roof);
}

function watchChart(canvas) {
  const DRAG = 5, REACH = 3;
  let start = null;
  canvas.onpointerdown = event => {
    if (event.button) return;
    start = event.offsetX;
    canvas.setPointerCapture(event.pointerId);
  };
  canvas.onpointermove = event => {
    if (start === null) return showPointTip(event);
    hideTip();
    drawSelection(start, event.offsetX);
  };
  canvas.onpointerup = event => {
    if (start === null) return;
    const [a, b] = [start, event.offsetX].map(x => clamp(chartPlot.time(x), ...view.range));
    const isDrag = Math.abs(event.offsetX - start) >= DRAG;
    start = null;
    if (isDrag) setRange(Math.min(a, b), Math.abs(b - a));
    else pickRow(heldRowNear(view.device, b, chartPlot.time(REACH) - chartPlot.time(0)), b);
  };
  canvas.onpointercancel = () => ((start = null), drawTimeline());
  canvas.onpointerleave = hideTip;
  canvas.ondblclick = () => setRange(0, Infinity);
  canvas.addEventListener("wheel", turnWheel, {passive: false});
  canvas.onkeydown = event => {
    const id = {ArrowLeft: "earlier", ArrowRight: "later", "+": "zoom-in", "=": "zoom-in", "-": "zoom-out", 0: "zoom-reset"}[event.key];
    if (!id || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    $(id).click();
  };
}

// A pinch arrives as the wheel with Ctrl. The plain wheel is left to scroll the page.
function turnWheel(event) {
  const span = view.range[1] - view.range[0];
  if (event.ctrlKey || event.metaKey) zoom(Math.exp(clamp(event.deltaY, -40, 40) / 100), chartPlot.time(event.offsetX));
  else if (Math.abs(event.deltaX) > Math.abs(event.deltaY)) setRange(view.range[0] + (event.deltaX * span) / chartPlot.columns, span);
  else return;
  event.preventDefault();
}

function watchTimeline() {
  watchChart($("chart"));
  const overview = $("overview");
  const pan = event => {
    const span = view.range[1] - view.range[0];
    if (event.buttons & 1) setRange(overviewPlot.time(event.offsetX) - span / 2, span);
  };
  overview.onpointerdown = event => (overview.setPointerCapture(event.pointerId), pan(event));
  overview.onpointermove = pan;
  $("zoom-in").onclick = () => zoom(1 / 2);
  $("zoom-out").onclick = () => zoom(2);
  $("zoom-reset").onclick = () => setRange(0, Infinity);
}
