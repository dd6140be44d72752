// A device at one row of its timeline: its blocks, sites and segments. Nothing here draws.

const TENSOR = 0, PENDING = 1, DIRECT = 2, SEGMENT = 3, PAGE = 4, FOLDED = 8;

function addTo(total, part) {
  total.bytes += part.bytes;
  total.blocks += part.blocks;
  total.born = Math.min(total.born, part.born);
  total.shape = mergeShapes(total.shape, part.shape);
}

const emptyTotal = fields => ({bytes: 0, blocks: 0, born: Infinity, shape: undefined, ...fields});

function momentAt(process, device, row) {
  const {blockHistory, rows} = device, number = rows.moment[row];
  const held = new Map(), outside = new Map(), tensors = [], segments = [];
  let isFolded = false, pending = 0, explained = 0;
  for (let i = 0; i < blockHistory.first.length && blockHistory.first[i] <= number; i++) {
    if (blockHistory.first[i] + blockHistory.span[i] <= number) continue;
    const kind = blockHistory.kind[i] & ~FOLDED, stack = process.names.stack(blockHistory.stack[i]);
    const block = {kind, stack, address: blockHistory.address[i], bytes: blockHistory.size[i], blocks: blockHistory.count[i], born: blockHistory.born[i],
      shape: process.labels.shape(blockHistory.label[i]), module: blockHistory.module[i]};
    isFolded ||= blockHistory.kind[i] === (TENSOR | FOLDED);
    if (kind === PENDING) pending += block.bytes;
    if (kind !== DIRECT) (kind >= SEGMENT ? segments : tensors).push(block);
    if (kind !== TENSOR && kind !== DIRECT) continue;
    const isOutside = kind === DIRECT && device.hasTensors;
    addTo(obtain(isOutside ? outside : held, stack, () => emptyTotal({stack})), block);
    if (!isOutside) explained += block.bytes;
  }
  const rest = rows.allocated[row] - explained;
  if (rest && number >= 0) {
    const stack = rows.flags[row] & (SUMMED | COARSE) && rest > 0 ? OMITTED_STACK : UNKNOWN_STACK;
    addTo(obtain(held, stack, () => emptyTotal({stack})), emptyTotal({bytes: rest, shape: null}));
  }
  const hasMap = number >= 0 && !isFolded && rows.stranded[row] >= 0 && !(rows.flags[row] & (SUMMED | COARSE));
  return {
    row,
    time: rows.time[row],
    pending,
    stacks: [...held.values()].sort(largestFirst),
    outside: [...outside.values()].sort(largestFirst),
    runs: hasMap ? runsOf(segments, tensors) : null,
  };
}

const byAddress = (a, b) => a.address - b.address;
const endOf = block => block.address + block.bytes;

// Segments with their blocks and holes. Adjacent pages are one run, as PyTorch shows an expandable segment.
function runsOf(segments, tensors) {
  const runs = [];
  let next = 0;
  tensors.sort(byAddress);
  for (const segment of segments.sort(byAddress)) {
    let run = runs.at(-1);
    const isPage = segment.kind === PAGE;
    if (!isPage || !run?.isPage || endOf(run) !== segment.address)
      runs.push((run = {address: segment.address, bytes: 0, isPage, stranded: 0, largestHole: 0, pieces: [], pins: []}));
    run.bytes += segment.bytes;
    while (next < tensors.length && endOf(tensors[next]) <= segment.address) next++;
    let end = next;
    while (end < tensors.length && tensors[end].address < endOf(segment)) end++;
    addSegment(run, segment, tensors.slice(next, end));
  }
  return runs;
}

function addSegment(run, segment, blocks) {
  // empty_cache() first waits for pending blocks, which therefore pin no page.
  const pins = run.isPage ? blocks.filter(block => block.kind === TENSOR) : blocks;
  const inside = block => Math.min(endOf(block), endOf(segment)) - Math.max(block.address, segment.address);
  const stranded = pins.length ? pins.reduce((left, block) => left - inside(block), segment.bytes) : 0;
  run.stranded += stranded;
  if (stranded) for (const block of pins) if (run.pins.at(-1) !== block) run.pins.push(block);
  let at = segment.address;
  const addHole = end => {
    if (end <= at) return;
    const last = run.pieces.at(-1), isHole = last && !last.stack;
    if (isHole && !last.pins.length && !pins.length) last.bytes += end - at;
    else run.pieces.push({address: at, bytes: end - at, pins});
    run.openHole = (isHole ? run.openHole : 0) + end - at;
    run.largestHole = Math.max(run.largestHole, run.openHole);
  };
  for (const block of blocks) {
    addHole(block.address);
    if (run.pieces.at(-1) !== block) run.pieces.push(block);
    at = endOf(block);
  }
  addHole(endOf(segment));
}

// Totals with stacks, gathered by line and then by site; each level has the largest first.
function linesOf(totals) {
  const lines = new Map();
  for (const total of totals) {
    const {site} = total.stack;
    const line = obtain(lines, site.name, () => emptyTotal({site, sites: new Map()}));
    addTo(line, total);
    addTo(obtain(line.sites, site.detail + site.callers, () => emptyTotal({site, stack: total.stack})), total);
  }
  for (const line of lines.values()) line.sites = [...line.sites.values()].sort(largestFirst);
  return [...lines.values()].sort(largestFirst);
}

// A stack matches if one of its frames, Python or native, or its site's name has the text.
function searchFor(text, process, device) {
  const wanted = text.trim().toLowerCase().replaceAll("->", "→"), {names} = process;
  if (!wanted) return null;
  const has = label => label.toLowerCase().includes(wanted);
  const frames = new Set(names.frames.filter(frame => has(frame.label) || has(frame.file)));
  const nodes = new Uint8Array(names.nodeParents.length + 1);
  names.nodeParents.forEach((parent, i) => (nodes[i + 1] = nodes[parent] || frames.has(names.frames[names.nodeFrames[i]])));
  const stacks = new Set([...names.stacks.values()].filter(({node, site}) => nodes[node] || has(site.name) || has(site.whole)));
  return {has, frames, stacks, curve: curveOf(stacks, names, device)};
}

// The allocated bytes of `stacks` at each moment of the block history.
function curveOf(stacks, names, {blockHistory, hasTensors}) {
  const curve = new Float64Array(blockHistory.moments + 1), counted = hasTensors ? TENSOR : DIRECT;
  const ids = new Set([...names.stacks].filter(([, stack]) => stacks.has(stack)).map(([id]) => id));
  for (let i = 0; i < blockHistory.first.length; i++) {
    if ((blockHistory.kind[i] & ~FOLDED) !== counted || !ids.has(blockHistory.stack[i])) continue;
    curve[blockHistory.first[i]] += blockHistory.size[i];
    curve[blockHistory.first[i] + blockHistory.span[i]] -= blockHistory.size[i];
  }
  for (let i = 1; i < curve.length; i++) curve[i] += curve[i - 1];
  return curve;
}

// The held row that stands for `time`: the fullest within `reach`, else the state in force, else the nearest.
function heldRowNear({rows, held}, time, reach) {
  const from = firstWhere(held.length, i => rows.time[held[i]] >= time - reach);
  const to = firstWhere(held.length, i => rows.time[held[i]] > time + reach);
  const worth = row => rows.allocated[row] + (rows.flags[row] & OOM ? 2 ** 52 : rows.flags[row] & PEAK ? 0.5 : 0);
  if (from < to) return held.slice(from, to).reduce((best, row) => (worth(row) > worth(best) ? row : best));
  const before = held[from - 1], after = held[from];
  if (before === undefined || after === undefined) return before ?? after;
  return rows.time[before + 1] > time || time - rows.time[before] <= rows.time[after] - time ? before : after;
}
