// Which blocks the search box's text picks: by a frame of their stack, their shape, module, use or holder.

const DTYPE_ALIASES = new Map([["bf16", "bfloat16"], ["fp16", "float16"], ["half", "float16"], ["fp32", "float32"], ["fp64", "float64"]]);
const SHAPE_QUERY = /^(?:\d+ x (?=[a-z]))?(?:torch\.)?(?:size\(|([a-z]\w*)\s*)?[[(]?([\d\s,x×*.]*)([\])]*)$/;
const SIZE_QUERY = /^(?:\*|(\d+)(?:\.\.(\d+))?)$/;

// Takes "[4, 2048]", "4,2048", "4x2048", "torch.Size([4, 2048])", "4,*,512..1024" and "bf16", and gives a test of a shape; or null.
// The sizes may stand anywhere in a shape, side by side. With a dtype and brackets, as cutrace writes them, they are all of it.
function shapeTest(wanted, dtypes) {
  const [, name, list = "", closing] = SHAPE_QUERY.exec(wanted) ?? [], dtype = DTYPE_ALIASES.get(name) ?? name;
  const sizes = list.split(/[\s,x×]+/).filter(Boolean).map(text => SIZE_QUERY.exec(text));
  if (sizes.includes(null) || (dtype ? !dtypes.has(dtype) : !sizes.some(([, least]) => least))) return null;
  const ranges = sizes.map(([, least, most = least]) => (least ? [exactNumber(least), exactNumber(most)] : [0, Infinity]));
  const standsAt = (own, at) => ranges.every(([least, most], i) => own[at + i] >= least && own[at + i] <= most);
  return shape => (!dtype || shape.dtype === dtype) && (dtype && closing ? shape.least.length === ranges.length && standsAt(shape.least, 0)
    : !ranges.length || shape.least.some((_, at) => standsAt(shape.least, at)));
}

// A number at either end of the text must be whole, so "layers.3" is not found in "layers.30", nor "train.py:4" in "train.py:46".
function textTest(wanted) {
  const literal = wanted.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&");
  const pattern = new RegExp(`${/^\d/.test(wanted) ? "(?<!\\d)" : ""}${literal}${/(^|\W)\d+$/.test(wanted) ? "(?!\\d)" : ""}`, "i");
  return text => Boolean(text) && pattern.test(text);
}

const idsWhere = (table, test) => new Set(Object.keys(table).filter(id => test(table[id], id)).map(Number));

function matchingStacks(names, has) {
  const frames = new Set(names.frames.filter(frame => has(frame.label) || has(frame.file)));
  const nodes = new Uint8Array(names.nodeParents.length + 1);
  names.nodeParents.forEach((parent, i) => (nodes[i + 1] = nodes[parent] || frames.has(names.frames[names.nodeFrames[i]])));
  const stacks = [...names.stacks.values()].filter(({node, site}) => nodes[node] || has(site.name) || has(site.whole) || has(site.source));
  return {frames, stacks: new Set(stacks)};
}

function searchFor(text, process, device) {
  const wanted = text.trim().toLowerCase().replaceAll("->", "→"), {names, labels, kinds} = process;
  if (!wanted) return null;
  // A bare number may as well be a line's or a layer's. Any other shape is only a shape.
  const isShape = shapeTest(wanted, labels.dtypes), isText = !isShape || /^\d+$/.test(wanted), never = () => false;
  const has = isText ? textTest(wanted) : never, hasPath = isText ? textTest(wanted.replace(/\[(\d+|\*)\]/g, ".$1")) : never;
  const {frames, stacks} = matchingStacks(names, has);
  const shapes = idsWhere(isShape ? labels.shapes : {}, (_, id) => isShape(labels.shape(id)));
  const modules = idsWhere(labels.modules, ({path, folded, className}) => hasPath(path) || hasPath(folded) || has(className));
  const holders = idsWhere(labels.holders, ({text, path}) => has(text) || has(path) || hasPath(path));
  const uses = idsWhere(kinds, ([, words, use]) => has(words) || has(kinds[use][1]));
  const byFacts = (stack, label, module, use) => stacks.has(stack) || shapes.has(label) || modules.has(module) || uses.has(use);
  return {
    has,
    frames,
    matches: block => byFacts(block.stack, block.label, block.module, block.use) || holders.has(block.holder),
    curve: curveOf(byFacts, holders, process, device),
  };
}

// The matching allocated bytes at each moment of the block history. Moments may differ in the search that gives their holders.
function curveOf(byFacts, holders, process, device) {
  const {blockHistory: history, rows, held} = device, counted = device.hasTensors ? TENSOR : DIRECT, others = new Map();
  const sumOf = records => {
    const curve = new Float64Array(history.moments + 1);
    for (const i of records) {
      curve[history.first[i]] += history.size[i];
      curve[history.first[i] + history.span[i]] -= history.size[i];
    }
    for (let i = 1; i < curve.length; i++) curve[i] += curve[i - 1];
    return curve;
  };
  const matched = [];
  for (let i = 0; i < history.first.length; i++) {
    if ((history.kind[i] & ~FOLDED) !== counted) continue;
    if (byFacts(process.names.stack(history.stack[i]), history.label[i], history.module[i], history.use[i])) matched.push(i);
    else if (holders.size) obtain(others, history.born[i], () => []).push(i);
  }
  const curve = sumOf(matched), byWalk = new Map();
  const heldIn = walk => sumOf([...walk.tensors].flatMap(([address, {born, holder}]) =>
    (holders.has(holder) && others.get(born)?.filter(i => history.address[i] === address)) || []));
  for (const row of holders.size ? held : []) {
    const walk = walkFor(process, device, row), number = rows.moment[row];
    if (walk && number >= 0) curve[number] += obtain(byWalk, walk, () => heldIn(walk))[number];
  }
  return curve;
}
