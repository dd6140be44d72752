// What is on show, and what changes it.

let job;
const view = {frames: "brief", foldsLayers: true, opened: new Set(), toggled: new Map(), widened: new Map(), shown: {sites: 10, segments: 8, ranks: 32}};

function rowTitle({peakMayBeLow}, {rows, steps, stepAt}, row) {
  const flags = rows.flags[row], step = stepAt(rows.time[row]);
  const name = flags & OOM ? "OOM" : flags & PEAK ? (peakMayBeLow ? "Highest on record" : "Peak") : flags & END ? "End" : "Moment";
  return `${name} at ${seconds(rows.time[row])}${step < 0 ? "" : `, ${stepName(steps, step)}`}`;
}

function drawFigures({process, device: {rows, hasTensors}, moment}) {
  const {row, runs} = moment;
  const figures = [
    rows.requested[row] >= 0 && ["Asked for", rows.requested[row]],
    ["Allocated", rows.allocated[row]],
    ["Reserved", rows.reserved[row]],
    hasTensors && ["Stranded", rows.stranded[row]],
    hasTensors && ["Largest hole", runs?.reduce((most, run) => Math.max(most, run.largestHole), 0)],
    rows.asleep[row] > 0 && ["Asleep", rows.asleep[row]],
    moment.pending > 0 && ["Pending", moment.pending],
    hasTensors && process.report.layers.includes("driver") && !process.report.from_snapshot && ["Outside PyTorch", rows.other[row]],
  ];
  fill($("figures"), figures.filter(Boolean).map(([name, bytes]) => h("div", h("dt", name), h("dd", {title: bytes >= 0 ? `${bytes} bytes` : ""}, size(bytes)))));
}

function momentNote({process, device: {rows}, moment, clicked, baseline}) {
  const isInForce = !process.thinned && clicked >= moment.time && !(rows.time[moment.row + 1] <= clicked);
  const isFar = Math.abs(chartPlot.x(clicked) - chartPlot.x(moment.time)) > 4 && !isInForce;
  const remedy = clicked < process.detailedFrom ? "The ring no longer has the blocks of that time."
    : `cutrace report --at ${(clicked / 1e6).toFixed(6)} --html FILE makes a page that holds it.`;
  return [
    isFar && `This is the nearest moment that the page holds to ${seconds(clicked)}. ${remedy}`,
    baseline && `Compared with ${memberName(baseline.process.member)}: ${rowTitle(baseline.process, baseline.device, baseline.moment.row)} of its own trace, ` +
      `with ${size(baseline.device.rows.allocated[baseline.moment.row])} allocated.`,
    process.names.leftOut > 0 && `The page had no room for the ${count(process.names.leftOut, "smallest stack")}.`,
    process.labels.leftOut > 0 && "The page had no room for the shapes, modules and holders of the smallest blocks.",
  ].filter(Boolean).join(" ");
}

function drawMomentBar() {
  const {device, moment, search, selected} = view, {rows, held} = device;
  $("moment-title").textContent = rowTitle(view.process, device, moment.row);
  $("moment-note").textContent = momentNote(view);
  $("earlier").disabled = moment.row === held[0];
  $("later").disabled = moment.row === held.at(-1);
  for (const [name, flag] of Object.entries(LANDMARKS)) {
    $(`go-${name}`).disabled = device.lastWith(flag) === undefined;
    $(`go-${name}`).ariaPressed = String(Boolean(rows.flags[moment.row] & flag));
  }
  const found = emptyTotal();
  for (const total of [...selected.stacks, ...selected.outside]) addTo(found, total);
  $("matches").textContent = search ? `${size(found.bytes)} in ${count(found.blocks, "block")}` : "";
  drawFigures(view);
}

const LANDMARKS = {peak: PEAK, oom: OOM, end: END};

function draw() {
  if (view.device) {
    for (const side of [view, view.baseline]) if (side) side.selected = selectFrom(side);
    for (const part of [drawTimeline, drawMomentBar, drawSites, drawModules, drawHolders, drawFlame, drawSegments]) part();
  }
  drawRanks();
}

function updateSearch() {
  for (const side of [view, view.baseline]) if (side) side.search = searchFor($("search").value, side.process, side.device);
}

// `clicked` is the time that the pointer asked for, if it did.
function pickRow(row, clicked = NaN) {
  Object.assign(view, {moment: momentAt(view.process, view.device, row), clicked, piece: null});
  if (view.baseline) view.baseline.moment = baselineMoment(view.baseline);
  const [from, to] = view.range, {time} = view.moment;
  if (Number.isNaN(clicked) && (time < from || time > to)) setRange(time - (to - from) / 2, to - from);
  draw();
}

// Pressed again, it goes to the one before: a process may have several OOMs.
function goTo(flag) {
  const {rows, flagged} = view.device, all = flagged.filter(row => rows.flags[row] & flag);
  pickRow(all[all.indexOf(view.moment.row) - 1] ?? all.at(-1));
}

async function compareWith(member) {
  view.baseline = member ? await baselineFor(member) : null;
  $("compare").value = view.baseline ? member.index : "";
  updateSearch();
  pickRow(view.moment.row);
}

// The user's choice lasts through other ranks and devices, where they have it.
function updateStacking() {
  const {stackings, process, device, chosenStacking} = view, name = stackings[chosenStacking] ? chosenStacking : firstStacking(process, device);
  view.stacking = stackings[name];
  for (const button of $("stacking").children) Object.assign(button, {hidden: !stackings[button.value], ariaPressed: String(button.value === name)});
  $("stacking").hidden = !stackings.use && !stackings.module;
}

// In a short run, the imports before and the traceback after can each take longer than all that led to the OOM.
function rangeBefore({time, reserved}, row, whole) {
  const start = time[reserved.findIndex(bytes => bytes >= reserved[row] / 20)] ?? 0, margin = (time[row] - start) * 0.06;
  const range = [start < time[row] / 2 ? 0 : start - margin, Math.min(time[row] + margin, whole[1])];
  return margin > 100 && range[1] - range[0] < whole[1] * 0.8 ? range : whole;
}

function showDevice(device) {
  const whole = [0, Math.max(view.process.duration, 1) * 1.01];
  Object.assign(view, {device, whole, range: whole, baseline: null});
  $("timeline").hidden = $("moment").hidden = !device;
  if (!device) return draw();
  $("device").value = device.index;
  $("compare").value = "";
  $("timeline-note").textContent = timelineNote(view);
  view.stackings = stackingsOf(view.process, device);
  updateStacking();
  updateSearch();
  const row = device.lastWith({...LANDMARKS, time: ASKED}[job.at]) ?? device.lastWith(OOM) ?? device.lastWith(PEAK);
  if (row === device.lastWith(OOM) && !view.process.member.wentOn) view.range = rangeBefore(device.rows, row, whole);
  pickRow(row);
}

function offerChoices(select, choices) {
  fill(select, choices.map(([value, text]) => h("option", {value}, text))).hidden = choices.length < 2;
}

async function showMember(member) {
  const process = (view.process = await loadProcess(member)), {devices} = process;
  const others = job.members.filter(other => other.detailed && other !== member);
  $("member").value = member.index;
  offerChoices($("device"), devices.map(device => [device.index, device.label]));
  offerChoices($("compare"), [["", "Compare with…"], ...others.map(other => [other.index, `Compare with ${memberName(other)}`])]);
  drawVerdict(process);
  showDevice(process.mainDevice ?? devices[0]);
}

function setTheme(isDark) {
  document.documentElement.classList.toggle("dark", isDark);
  $("theme").textContent = isDark ? "Light" : "Dark";
  paints.clear();
  if (view.process) draw();
}

function watchControls() {
  const chosen = event => job.members.find(member => String(member.index) === event.target.value);
  const step = by => pickRow(view.device.held[view.device.held.indexOf(view.moment.row) + by]);
  $("member").onchange = event => showMember(chosen(event));
  $("compare").onchange = event => compareWith(chosen(event));
  $("device").onchange = event => showDevice(view.process.devices[event.target.selectedIndex]);
  $("earlier").onclick = () => step(-1);
  $("later").onclick = () => step(1);
  for (const [name, flag] of Object.entries(LANDMARKS)) $(`go-${name}`).onclick = () => goTo(flag);
  for (const button of $("frames").children) button.onclick = () => ((view.frames = button.value), drawFlame());
  for (const button of $("stacking").children) button.onclick = () => ((view.chosenStacking = button.value), updateStacking(), draw());
  $("layers").onclick = () => ((view.foldsLayers = !view.foldsLayers), drawModules());
  $("search").oninput = () => (updateSearch(), draw());
  $("theme").onclick = () => setTheme(!document.documentElement.classList.contains("dark"));
  $("theme").hidden = false;
  let width = document.body.clientWidth;
  new ResizeObserver(() => width !== (width = document.body.clientWidth) && draw()).observe(document.body);
  addEventListener("scroll", hideTip);
  watchTimeline();
}

async function start() {
  const darkness = matchMedia("(prefers-color-scheme: dark)");
  setTheme(darkness.matches);
  darkness.onchange = () => setTheme(darkness.matches);
  $("status").textContent = "Opening…";
  job = await unpack("job");
  const first = job.members.find(member => member.detailed);
  job.members.sort((a, b) => b.detailed - a.detailed || a.index - b.index);
  $("job-name").textContent = job.name;
  offerChoices($("member"), job.members.filter(member => member.detailed).map(member =>
    [member.index, memberName(member) + (member.failedAt === undefined ? "" : " (OOM)")]));
  await loadProcess(first);
  $("status").hidden = true;
  document.querySelector("main").hidden = false;
  await showMember(first);
  watchControls();
  document.body.dataset.state = "ready";
}

start().catch(error => {
  Object.assign($("status"), {hidden: false, textContent: `This report cannot be shown: ${error.message}. It needs a browser from 2023 or later.`});
  document.body.dataset.state = "failed";
});
