// Reads what pack.c wrote. An unknown number is NaN in a column, and null in the JSON.

const PEAK = 1, OOM = 2, ASKED = 4, COARSE = 8, SUMMED = 16, END = 32;

function readColumn(bytes) {
  let length = 0;
  for (let at = 0; at < bytes.length; at++) length += bytes[at] < 128;
  const values = new Float64Array(length);
  for (let i = 0, at = 0, value = 0; i < length; i++) {
    let byte = bytes[at++], code = (byte & 127) >> 1;
    const isNegative = byte & 1;
    for (let scale = 64; byte > 127; scale *= 128) code += ((byte = bytes[at++]) & 127) * scale;
    value += isNegative ? -code - 1 : code;
    values[i] = value ? value - 1 : NaN;
  }
  return values;
}

async function unpack(id) {
  const text = atob($(id).textContent), packed = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) packed[i] = text.charCodeAt(i);
  const stream = new Blob([packed]).stream().pipeThrough(new DecompressionStream("deflate"));
  const bytes = new Uint8Array(await new Response(stream).arrayBuffer());
  const end = bytes.indexOf(0), data = bytes.subarray(end + 1);
  return JSON.parse(new TextDecoder().decode(bytes.subarray(0, end)), (key, value) =>
    value?.column ? readColumn(data.subarray(value.column[0], value.column[0] + value.column[1])) : value);
}

// enum origin in core/stacks/frame.h. A heading between two threads' frames has none.
const ORIGINS = ["native", "native", "framework", "package", "user", "user"];
// enum relevance, likewise.
const WRAPPER = 1;

function bareStack(name, line) {
  return {node: 0, site: {line, name, head: name, whole: name, context: "", detail: "", callers: ""}};
}

const UNKNOWN_STACK = bareStack("(unknown site)", 0);
const OMITTED_STACK = bareStack("(sites that the page had no room for)", -1);

function readNames(names) {
  const sites = names.sites.map(([line, head, steps, lastStep, context, callers, source, contextSource]) => {
    const detail = steps.replaceAll(" -> ", " → ");
    return {line, name: head + context, head, context, detail, callers, lastStep, source, contextSource, whole: head + detail + context + callers};
  });
  const stacks = new Map([[0, UNKNOWN_STACK]]);
  names.stackIds.forEach((id, i) => stacks.set(id, {node: names.stackNodes[i], site: sites[names.stackSites[i]]}));
  const frames = names.frames.map(([label, file, name, origin, relevance]) =>
    ({label, file, name, origin: ORIGINS[origin] ?? "heading", isWrapper: relevance === WRAPPER, isRelevant: relevance > WRAPPER}));
  return {
    ...names,
    frames,
    stacks,
    stack: id => stacks.get(id) ?? OMITTED_STACK,
    // Innermost first.
    framesOf(stack) {
      const list = [];
      for (let node = stack.node; node; node = names.nodeParents[node - 1]) list.push(frames[names.nodeFrames[node - 1]]);
      return list;
    },
  };
}

function prepareDevice(device) {
  const {rows} = device, all = Array.from(rows.time.keys());
  device.flagged = all.filter(row => rows.flags[row] & (PEAK | OOM | ASKED | END));
  device.held = all.filter(row => rows.moment[row] >= 0 || rows.flags[row] & OOM);
  device.stepAt = time => firstWhere(device.steps?.start.length ?? 0, i => device.steps.start[i] > time) - 1;
  device.lastWith = flag => device.flagged.findLast(row => rows.flags[row] & flag);
}

function loadProcess(member) {
  member.process ??= unpack(`process-${member.index}`).then(process => {
    process.devices.forEach(prepareDevice);
    const {oom, main_device, loss} = process.report;
    const memory = oom?.memory ?? "device", index = oom ? oom.device : main_device;
    const mainDevice = process.devices.find(device => device.memory === memory && (memory !== "device" || device.index === index));
    return {...process, member, mainDevice, peakMayBeLow: loss === "end" || loss === "events", names: readNames(process.names), labels: readLabels(process.labels)};
  });
  return member.process;
}
