// The top of the page: what failed, why, and what to try.

const ATTEMPTS = [null, "a CUDA context", "room to load kernels", "a CUDA graph's memory", "a resource of the driver",
  "room to launch a kernel", "room for a CUDA call"];
const ENDINGS = {exit: "exited", killed: "was killed", running: "was still running", unknown: "has no exit on record"};

const memberName = member => (member.rank !== null ? `rank ${member.rank}` : member.pid ? `pid ${member.pid}` : "a snapshot");
const atLeast = ({peakMayBeLow, peak}) => (peakMayBeLow && peak !== null ? "at least " : "");
const arrows = text => text.replaceAll(" -> ", " → ");
const isPython = frame => frame.origin !== "native" && frame.origin !== "heading";

function stackList(names, stack, withNative) {
  const all = names.framesOf(stack), python = all.some(isPython) ? all.filter(frame => frame.origin !== "native") : [];
  if (!all.length) return h("p.note", "The page has no stack for this.");
  const list = (withNative || !python.length ? all : python).map(frame => h(`li.${frame.origin}`, {title: frame.file}, frame.label));
  const box = h("div", h("ol.stack", list));
  if (python.length && python.length < all.length) {
    const onclick = () => box.replaceWith(stackList(names, stack, !withNative));
    box.append(h("button", {onclick}, withNative ? "Hide native frames" : "Show native frames"));
  }
  return box;
}

const USES = {weights: "weights", gradients: "gradients", optimizer_state: "optimizer state", activations: "activations", temporaries: "temporaries", other: "other tensors"};

// Allocated memory in shades of one colour, by its inferred use if that is known.
function allocatedParts(allocated, uses) {
  if (!uses || !(uses.weights + uses.gradients + uses.optimizer_state + uses.activations)) return [["allocated", allocated, "use0"]];
  return Object.entries(USES).map(([key, name], i) => [name, uses[key], `use${i}`]);
}

function failureBar({balance, requested, uses}) {
  const parts = [
    ...allocatedParts(balance.allocated, uses),
    ["stranded", balance.stranded, "stranded"],
    ["idle", balance.idle - balance.stranded, "cache"],
    ["other libraries", balance.other, "band2"],
    ["rounding to pages", balance.rounding, "band5"],
    ["context and untraced", balance.untraced, "band7"],
    ["other processes", balance.otherProcesses, "band3"],
    [balance.free === null || balance.untraced === null ? "not known" : "unexplained", balance.remainder, "rest"],
    ["free", balance.free, "idle"],
  ];
  return memoryBar(parts, balance.free, requested);
}

function peakBar({uses, room, peakReserved}, peak, mayBeLow) {
  const free = room === null ? 0 : Math.max(0, room - peakReserved);
  return memoryBar([...allocatedParts(peak, uses), ["idle, up to the most reserved", peakReserved - peak, "cache"], [mayBeLow ? "headroom, at most" : "headroom", free, "idle"]], free, 0);
}

function memoryBar(all, free, requested) {
  const parts = all.filter(([, bytes]) => bytes > 0);
  const whole = parts.reduce((sum, [, bytes]) => sum + bytes, 1);
  // The request lies over the free memory, and runs past the end by what was missing.
  const taken = whole - free, wanted = Math.min(requested, whole), scale = Math.max(whole, taken + wanted);
  const percent = bytes => `${(100 * bytes) / scale}%`;
  return h("div", {id: "balance"},
    h("div.balance",
      parts.map(([name, bytes, color]) => h("span", {color, title: name, style: {width: percent(bytes)}})),
      requested > 0 && h("span.wanted", {title: "asked for", style: {left: percent(taken), width: percent(wanted)}})),
    h("ul.legend",
      parts.map(([name, bytes, color]) => h("li", swatch(color), h("b", size(bytes)), ` ${name}`)),
      requested > 0 && h("li", swatch("bad"), h("b", size(requested)), " asked for"),
      parts.some(([name]) => name === "weights" || name === "activations") && h("li.soft", "Uses are inferred.")));
}

function failureSummary(process, failure) {
  const asked = ATTEMPTS[failure.attempt] ?? size(failure.requested), free = failure.balance?.free ?? null;
  return {
    state: h("b.bad", failure.isFinal ? "GPU out of memory" : "Allocation failed"),
    facts: [!process.isSnapshot && `${duration(failure.time)} in`, process.failures > 1 && `the last of ${digits(process.failures)} failures`,
      process.member.wentOn && "the process went on"],
    lead: [`Asked for ${asked}${free === null ? "" : ` with ${size(free)} free`}`, " at ", h("code", arrows(failure.site))],
    bar: failure.balance && failureBar(failure),
  };
}

function runSummary(process, device) {
  const {run} = process.verdict, {ended} = process.member, row = device?.lastWith(PEAK), peak = device?.rows.allocated[row];
  return {
    state: process.isIncomplete ? h("b", "The trace has no failure") : h(ended === "killed" || run.causes.length ? "b" : "b.good", "No OOM on record"),
    facts: process.isSnapshot ? [] : [`${duration(process.duration)} recorded`, `the process ${ENDINGS[ended]}`],
    lead: [device ? `${process.peakMayBeLow ? "Reached at least" : "Peaked at"} ${size(peak)} allocated${device.capacity ? `, of ${size(device.capacity)}` : ""}` : "The trace shows no GPU memory"],
    bar: device && peakBar(run, peak, process.peakMayBeLow),
  };
}

const aside = (title, ...content) => h("details", h("summary", title), content);
const bullets = (tag, items) => h(tag, items.map(item => h("li", item)));
const capitalized = text => text[0].toUpperCase() + text.slice(1);
const confidenceChip = cause => h("span.chip", `${cause.confidence} confidence`);

function replayItems({settings, noneFits, reason}) {
  if (!settings.length) return [`${noneFits ? "No usual setting fits" : "No answer"}: ${reason}. cutrace whatif tries more.`];
  return settings.map(({conf, margin}) => [`Fits with ${size(margin)} to spare: `, h("code", `PYTORCH_CUDA_ALLOC_CONF=${conf}`)]);
}

function searchButton(text) {
  const onclick = () => {
    $("search").value = text;
    $("search").oninput();
    $("timeline").scrollIntoView();
  };
  return h("button", {onclick, title: "Find this line's memory"}, h("code", text));
}

function causeBody(cause, useless = [], replay = null) {
  const lines = [...new Set(cause.sites)].slice(0, 3);
  return h("div.cause",
    h("div", h("h3", "Evidence"), bullets("ul", cause.evidence.map(arrows)), lines.length > 0 && h("p.links", lines.map(searchButton))),
    h("div",
      cause.try.length > 0 && [h("h3", "Try"), bullets("ol", cause.try.map(arrows))],
      replay && [h("h3", "Replayed up to the failed request"), bullets("ul", replayItems(replay))],
      useless.length > 0 && [h("h3", "Will not help"), bullets("ul.soft", useless)]));
}

function remarksAside(title, remarks) {
  const byReason = new Map();
  for (const {title, reason} of remarks) obtain(byReason, reason, () => []).push(title);
  const items = [...byReason].sort(([a], [b]) => !a - !b).map(([reason, titles]) => [titles.join(", "), h("span.soft", `: ${reason ?? "no sign"}`)]);
  return remarks.length > 0 && aside(`${title} (${remarks.length})`, bullets("ul", items));
}

function drawVerdict(process) {
  const {failure, run, text} = process.verdict, {member} = process, diagnosis = failure ?? run;
  const device = process.devices.find(({index}) => index === (failure?.device ?? process.principalDevice));
  const summary = failure ? failureSummary(process, failure) : runSummary(process, device);
  const started = member.start > 0 && `started ${new Date(member.start / 1000).toISOString().slice(0, 19).replace("T", " ")} UTC`;
  const where = [memberName(member) + (member.host ? ` on ${member.host}` : ""), device && device.label + (device.name ? ` (${device.name})` : "")];
  const [cause, ...others] = failure ? [...failure.causes, ...run.causes.filter(({id}) => failure.causes.every(own => own.id !== id))] : run.causes;
  const notes = process.notes.split("\n").filter(Boolean), hasCaveats = notes.length > (process.simulated ? 1 : 0);
  document.title = `${summary.state.textContent} · cutrace`;
  fill($("verdict"),
    h("p.eyebrow", summary.state, h("span", [...where, started, ...summary.facts].filter(Boolean).join(" · ")),
      process.simulated && h("span.chip", "simulated device"), process.isIncomplete && h("span.chip.bad", "incomplete trace")),
    cause && cause.id !== "unknown" ? h("div", h("h1", capitalized(cause.title), " ", confidenceChip(cause)), h("p.lead", summary.lead))
      : h("div", h("h1", summary.lead[0], " ", cause && h("span.chip", "cause unknown")), h("p.lead", summary.lead.slice(1))),
    summary.bar,
    cause && causeBody(cause, diagnosis.will_not_help, diagnosis.replay),
    h("div.asides",
      others.map(other => aside([h("b", `Also: ${other.title}`), " ", confidenceChip(other)], causeBody(other))),
      failure && aside("Stack of the failed call", stackList(process.names, process.names.stack(failure.stack))),
      remarksAside("Ruled out", diagnosis.ruled_out),
      remarksAside("Not judged", diagnosis.not_judged),
      notes.length > 0 && Object.assign(aside(`Notes (${notes.length})`, bullets("ul.soft", notes)), {open: hasCaveats})));
  $("text").textContent = text;
}
