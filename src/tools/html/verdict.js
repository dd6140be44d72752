// The top of the page: what failed, why, and what to try. It is drawn from `report`, a PROCESS of
// docs/reference/json-fields.md.

const ENDINGS = {exit: "exited", killed: "was killed", running: "was still running", unknown: "has no exit on record"};

const memberName = member => (member.rank !== null ? `rank ${member.rank}` : member.pid ? `pid ${member.pid}` : "a snapshot");
const atLeast = ({peakMayBeLow, peak}) => (peakMayBeLow && peak !== null ? "at least " : "");
const arrows = text => text.replaceAll(" -> ", " → ");
const isPython = frame => frame.origin !== "native" && frame.origin !== "heading";

// A line of the job's source, as the text report shows it. A bundle's page has none.
const sourceLine = (code, place) => code && h("div.source", place && h("code.soft", place), h("code", code));

function stackList(names, stack, withNative) {
  const all = names.framesOf(stack), python = all.some(isPython) ? all.filter(frame => frame.origin !== "native" && !frame.isWrapper) : [];
  if (!all.length) return h("p.note", "The page has no stack for this.");
  const list = (withNative || !python.length ? all : python).map(frame => h(`li.${frame.origin}`, {title: frame.file}, frame.label));
  const box = h("div", h("ol.stack", list));
  if (python.length && python.length < all.length) {
    const onclick = () => box.replaceWith(stackList(names, stack, !withNative));
    box.append(h("button", {onclick}, withNative ? "Hide native frames and wrappers" : "Show native frames and wrappers"));
  }
  return box;
}

// Allocated memory, by its use if that is known. A large finer kind is taken out of its use.
function allocatedParts(process, allocated, uses) {
  if (!uses || !(uses.weights + uses.gradients + uses.optimizer_state + uses.activations)) return [["allocated", allocated, "band0"]];
  const finer = finerKinds(process);
  return Object.entries(USES).flatMap(([key, name], i) => {
    const own = finer.filter(({use}) => use === i);
    return [[name, own.reduce((left, {bytes}) => left - bytes, uses[key]), `use${i}`], ...own.map(part => [part.name, part.bytes, part.color])];
  });
}

function failureBar(process) {
  const {oom} = process.report;
  const isSplit = oom.untraced_bytes !== null; // JSON counts rounding as untraced, or else as unexplained
  const parts = [
    ...allocatedParts(process, oom.allocated_bytes, oom.uses),
    ["stranded", oom.stranded_bytes, "stranded"],
    ["idle", oom.reserved_bytes - oom.allocated_bytes - oom.stranded_bytes, "idle"],
    ["other libraries", oom.other_bytes + oom.other_idle_bytes, "libraries"],
    ["rounding to pages", oom.rounding_bytes, "rounding"],
    ["context and untraced", oom.untraced_bytes - oom.rounding_bytes, "context"],
    ["other processes", oom.other_processes_bytes, "processes"],
    [isSplit && oom.free_bytes !== null ? "unexplained" : "not known", oom.unexplained_bytes - (isSplit ? 0 : oom.rounding_bytes), "rest"],
    ["free", oom.free_bytes, "free"],
  ];
  return memoryBar(parts, oom.free_bytes, oom.requested_bytes, oom.holder_search === "complete");
}

function peakBar(process, {peak_allocated_bytes: peak, peak_reserved_bytes: reserved, peak_uses: uses, room_bytes: room}) {
  const free = Math.max(0, room - reserved);
  return memoryBar([...allocatedParts(process, peak, uses), ["idle, up to the most reserved", reserved - peak, "idle"],
    [process.peakMayBeLow ? "headroom, at most" : "headroom", free, "free"]], free, 0);
}

function memoryBar(all, free, requested, hasHolders) {
  const parts = all.filter(([, bytes]) => bytes > 0);
  const whole = parts.reduce((sum, [, bytes]) => sum + bytes, 1);
  // The request lies over the free memory, and runs past the end by what was missing.
  const taken = whole - free, wanted = Math.min(requested, whole), scale = Math.max(whole, taken + wanted);
  const percent = bytes => `${(100 * bytes) / scale}%`;
  return h("div", {id: "balance"},
    h("div.balance",
      parts.map(([name, bytes, color]) => h(`span.${color}`, {color, title: name, style: {width: percent(bytes)}})),
      requested > 0 && h("span.wanted", {title: "asked for", style: {left: percent(taken), width: percent(wanted)}})),
    h("ul.legend",
      parts.map(([name, bytes, color]) => h("li", swatch(color, `.${color}`), h("b", size(bytes)), ` ${name}`)),
      requested > 0 && h("li", swatch("bad"), h("b", size(requested)), " asked for"),
      parts.some(([name]) => name === "weights" || name === "activations") && h("li.soft", hasHolders ? "A use is inferred where no holder tells it." : "Uses are inferred.")));
}

function failureSummary(process) {
  const {report, member} = process, {oom, oom_count: failures, lost_oom: lost} = report, isOnGpu = oom.memory === "device";
  const free = isOnGpu && oom.free_bytes !== null ? ` with ${size(oom.free_bytes)} free` : "";
  const shape = oom.shape && h("code", oom.shape.text), site = [" at ", h("code", arrows(oom.name))];
  return {
    state: h("b.bad", oom.out_of_memory ? "GPU out of memory" : "Allocation failed"),
    facts: [!report.from_snapshot && `${duration(oom.time * 1e6)} in`, failures > 1 && `${lost ? "one" : "the last"} of ${digits(failures)} failures`,
      member.wentOn && "the process went on"],
    headline: `Asked for ${oom.asked_for}${free}`,
    lead: [`Asked for ${oom.asked_for}`, shape && [" for ", shape, free && ","], free, oom.place && `, ${oom.place},`, site],
    underHeadline: [shape && ["for ", shape, oom.place ? ", " : ","], oom.place && `${oom.place},`, site],
    bar: isOnGpu && failureBar(process),
  };
}

function runSummary(process) {
  const {report, peakMayBeLow} = process, device = report.devices.find(({index}) => index === report.main_device);
  const headline = device ? `${peakMayBeLow ? "Reached at least" : "Peaked at"} ${size(device.peak_allocated_bytes)} allocated${device.capacity_bytes ? `, of ${size(device.capacity_bytes)}` : ""}`
    : "The trace shows no GPU memory";
  return {
    state: report.lost_oom ? h("b.bad", "Allocation failed") : report.loss !== "none" ? h("b", "The trace has no failure")
      : h(report.ended === "killed" || report.causes.length ? "b" : "b.good", "No OOM on record"),
    facts: report.from_snapshot ? [] : [`${duration(report.duration * 1e6)} recorded`, `the process ${ENDINGS[report.ended]}`],
    headline,
    lead: headline,
    bar: device && peakBar(process, device),
  };
}

function lostFailure({time, requested_bytes, name}) {
  return h("p.lead.bad", {id: "lost"}, `A request for ${size(requested_bytes)} failed ${duration(time * 1e6)} in, at `, h("code", arrows(name)),
    ". Only the trace's header has that; the rest of this page is from before.");
}

const aside = (title, ...content) => h("details", h("summary", title), content);
// A size stays on one line with its unit.
const prose = text => text.split(/(\b\d[\d.]* [KMGT]iB)/).map((part, i) => (i % 2 ? h("span.tight", part) : part));
const bullets = (tag, items) => h(tag, items.map(item => h("li", typeof item === "string" ? prose(item) : item)));
const capitalized = text => text[0].toUpperCase() + text.slice(1);
const confidenceChip = cause => h("span.chip", `${cause.confidence} confidence`);

// The site that ends a row of modules or holders is set back, so that the eye finds the name before it.
function rowWords(text) {
  const words = arrows(text.trimStart()), at = words.search(/; (most from|(most )?made at) /);
  return at < 0 ? breakable(words) : [breakable(words.slice(0, at)), h("span.soft", words.slice(at))];
}

// Any section of the report, so a new one needs no code here. Only a last column wraps, and blanks before it mark a part of the row above.
function sectionAside({id, title, columns, rows, text}) {
  const last = columns.at(-1), kind = column => (column.type !== "text" ? ".number" : column === last ? ".words" : ".tight");
  const isPart = row => last.type === "text" && row[last.key]?.startsWith(" ");
  const cell = (column, value) => h(`td${kind(column)}`, value !== null && {bytes: size, count: digits, text: rowWords}[column.type](value));
  const at = title.search(/:|, | \(|$/);
  return Object.assign(aside([title.slice(0, at), h("span.when-open", title.slice(at))],
    h("div.scroll", h("table",
      columns.some(column => column.title) && heading(...columns.map(column => [column.title, kind(column)])),
      rows.map(row => h(isPart(row) ? "tr.part" : "tr", columns.map(column => cell(column, row[column.key])))))),
    text && h("p.lines", arrows(text))), {id: `section-${id}`});
}

function searchButton(text, code) {
  const onclick = () => {
    $("search").value = text;
    $("search").oninput();
    $("timeline").scrollIntoView();
  };
  return h("button", {onclick, title: "Find this line's memory"}, h("code", text), sourceLine(code));
}

function causeBody(cause, useless = [], replay = null, need = null) {
  return h("div.cause",
    h("div", h("h3", "Evidence"), bullets("ul", [...cause.evidence, ...need ? [need.text] : []].map(arrows)), cause.lines.length > 0 && h("div.links",
      cause.lines.map(line => searchButton(line, cause.source_lines.find(({place}) => `${line} `.startsWith(`${place} `))?.code)))),
    h("div",
      cause.try.length > 0 && [h("h3", "Try"), bullets("ol", cause.try.map(arrows))],
      replay && [h("h3", replay.title), bullets("ul", replay.text.trim().split("\n"))],
      useless.length > 0 && [h("h3", "Will not help"), bullets("ul.soft", useless)]));
}

function remarksAside(title, remarks) {
  const byReason = new Map();
  for (const {title, reason} of remarks) obtain(byReason, reason, () => []).push(title);
  const items = [...byReason].sort(([a], [b]) => !a - !b).map(([reason, titles]) => [titles.join(", "), h("span.soft", `: ${reason ?? "no sign"}`)]);
  return remarks.length > 0 && aside(`${title} (${remarks.length})`, bullets("ul", items));
}

function drawVerdict(process) {
  const {report, mainDevice: device} = process, {oom, notes} = report, diagnosis = oom ?? report;
  const summary = oom ? failureSummary(process) : runSummary(process);
  const started = report.started && `started ${report.started.slice(0, 19).replace("T", " ")} UTC`;
  const where = [memberName(report) + (report.host ? ` on ${report.host}` : ""), device && device.label + (device.name ? ` (${device.name})` : "")];
  const [cause, ...others] = oom ? [...oom.causes, ...report.causes.filter(({id}) => oom.causes.every(own => own.id !== id))] : report.causes;
  const hasCaveats = notes.length > (report.simulated ? 1 : 0);
  document.title = `${summary.state.textContent} · cutrace`;
  fill($("verdict"),
    h("p.eyebrow", summary.state, h("span", [...where, started, ...summary.facts].filter(Boolean).join(" · ")),
      report.simulated && h("span.chip", "simulated device"), report.loss !== "none" && h("span.chip.bad", "incomplete trace")),
    report.lost_oom && lostFailure(report.lost_oom),
    cause && cause.id !== "unknown" ? h("div", h("h1", capitalized(cause.title), " ", confidenceChip(cause)), h("p.lead", summary.lead))
      : h("div", h("h1", summary.headline, " ", cause && h("span.chip", "cause unknown")), h("p.lead", summary.underHeadline)),
    oom?.source_lines.length > 0 && h("div", {id: "failed-lines"}, oom.source_lines.map(({place, code}) => sourceLine(code, place))),
    summary.bar,
    cause && causeBody(cause, diagnosis.will_not_help, process.replay, oom?.need),
    h("div.asides",
      others.map(other => aside([h("b", `Also: ${other.title}`), " ", confidenceChip(other)], causeBody(other))),
      oom && aside("Stack of the failed call", stackList(process.names, process.names.stack(process.failedStack))),
      diagnosis.sections.map(sectionAside),
      remarksAside("Ruled out", diagnosis.ruled_out),
      remarksAside("Not judged", diagnosis.not_judged),
      notes.length > 0 && Object.assign(aside(`Notes (${notes.length})`, bullets("ul.soft", notes)), {open: hasCaveats})));
  $("text").textContent = process.text;
}
