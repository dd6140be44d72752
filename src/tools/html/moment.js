// A device at one row of its timeline: its blocks, sites and segments. Nothing here draws.

const TENSOR = 0, PENDING = 1, DIRECT = 2, SEGMENT = 3, PAGE = 4, FOLDED = 8;
const NEARLY_ALL = 0.8;

// `part` is a block or another total.
function addTo(total, part) {
  total.bytes += part.bytes;
  total.blocks += part.blocks;
  total.born = Math.min(total.born, part.born);
  total.shape = mergeShapes(total.shape, part.shape);
  const {colors} = total;
  if (!part.colors) colors.set(part.color, (colors.get(part.color) ?? 0) + part.bytes);
  else for (const [color, bytes] of part.colors) colors.set(color, (colors.get(color) ?? 0) + bytes);
}

const emptyTotal = fields => ({bytes: 0, blocks: 0, born: Infinity, shape: undefined, colors: new Map(), ...fields});

// `blocks` add up to allocated. One that `isSummed` stands for several, or for bytes of no known block, and has only a stack.
function momentAt(process, device, row) {
  const {blockHistory: history, rows} = device, number = rows.moment[row], walk = walkFor(process, device, row);
  const kindOf = wanted => process.kinds.findIndex(([key]) => key === wanted), workspaces = kindOf("workspaces");
  const blocks = [], outside = [], tensors = [], segments = [];
  let isFolded = false, pending = 0, rest = rows.allocated[row];
  for (let i = 0; i < history.first.length && history.first[i] <= number; i++) {
    if (history.first[i] + history.span[i] <= number) continue;
    const kind = history.kind[i] & ~FOLDED, label = history.label[i], use = history.use[i];
    const block = {kind, stack: process.names.stack(history.stack[i]), address: history.address[i], bytes: history.size[i], blocks: history.count[i],
      born: history.born[i], label, shape: process.labels.shape(label), module: history.module[i], use, isWorkspace: use === workspaces,
      isSummed: kind !== history.kind[i], holder: undefined, color: "idle"};
    isFolded ||= history.kind[i] === (TENSOR | FOLDED);
    if (kind === TENSOR) block.holder = holderIn(walk, block);
    if (kind === PENDING) pending += block.bytes;
    if (kind !== DIRECT) (kind >= SEGMENT ? segments : tensors).push(block);
    if (kind === DIRECT && device.hasTensors) outside.push(block);
    else if (kind === TENSOR || kind === DIRECT) blocks.push(block), (rest -= block.bytes);
  }
  const hasOnlyTotals = rows.flags[row] & (SUMMED | COARSE);
  if (rest && number >= 0) {
    const use = hasOnlyTotals || !device.stackings.use.length ? NaN : kindOf("other");
    blocks.push({stack: hasOnlyTotals && rest > 0 ? OMITTED_STACK : UNKNOWN_STACK, bytes: rest, blocks: 0, born: Infinity, shape: null, use, isSummed: true});
  }
  const hasMap = number >= 0 && !isFolded && rows.stranded[row] >= 0 && !hasOnlyTotals;
  return {row, time: rows.time[row], pending, walk, blocks, outside, runs: hasMap ? runsOf(segments, tensors) : null};
}

// Totals by a key of each block, the largest first. Each keeps its blocks as `members`.
function groupsOf(blocks, keyOf) {
  const groups = new Map();
  for (const block of blocks) {
    const key = keyOf(block), group = obtain(groups, key, () => emptyTotal({key, members: []}));
    addTo(group, block);
    group.members.push(block);
  }
  return [...groups.values()].sort(largestFirst);
}

const stacksOf = blocks => groupsOf(blocks, block => block.stack).map(group => Object.assign(group, {stack: group.key}));

// What the views show of a moment: the blocks that match the search, in the colours of the stacking.
function selectFrom({moment, search, stacking}) {
  for (const block of moment.blocks) block.color = stacking?.colorOf(block) ?? "rest";
  const [blocks, outside] = [moment.blocks, moment.outside].map(all => (search ? all.filter(search.matches) : all));
  return {blocks, stacks: stacksOf(blocks), outside: stacksOf(outside)};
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
    const line = obtain(lines, site.name, () => emptyTotal({site, sites: new Map(), parts: []}));
    for (const into of [line, obtain(line.sites, site.detail + site.callers, () => emptyTotal({site, stack: total.stack, parts: []}))]) {
      addTo(into, total);
      into.parts.push(total);
    }
  }
  for (const line of lines.values()) line.sites = [...line.sites.values()].sort(largestFirst);
  return [...lines.values()].sort(largestFirst);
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
