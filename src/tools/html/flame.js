// The flame graph of live memory. A frame has a colour if nearly all its bytes have that one.

const FRAME_HEIGHT = 20;
// The graph runs outermost first, so a heading stands after the frames that it speaks of.
const OUTER_HEADINGS = {waiting: "waits for another thread", forward: "in the backward pass of that call"};
const FRAME_FILTERS = {
  brief: frame => frame.isRelevant,
  python: frame => isPython(frame) && !frame.isWrapper,
  native: () => true,
};

// Outermost first. A stack keeps all its frames if the filter would leave none.
function flamePath(names, stack, mode) {
  const all = names.framesOf(stack).reverse()
    .map(frame => (frame.origin === "heading" ? {label: OUTER_HEADINGS[frame.name], origin: "framework", isHeading: true} : frame));
  const kept = all.filter(frame => frame.isHeading || FRAME_FILTERS[mode](frame));
  if (kept.every(frame => frame.isHeading)) return all.length ? all : [{label: stack.site.name, origin: "native"}];
  const operator = mode !== "native" && stack.site.lastStep;
  return operator ? [...kept, {label: operator, origin: "framework"}] : kept;
}

function flameTree({process, selected, search, frames}) {
  const branch = (frame, parent) => emptyTotal({frame, parent, children: new Map()});
  const root = branch({label: search ? "all that matches" : "all allocated", origin: "framework"});
  for (const total of selected.stacks.filter(total => total.bytes > 0)) {
    let node = root;
    for (const frame of [null, ...flamePath(process.names, total.stack, frames)]) {
      if (frame) node = obtain(node.children, frame.file ? frame : frame.label, () => branch(frame, node));
      addTo(node, total);
    }
  }
  return root;
}

// A narrow box shows only its start, so the function leads.
function frameText({label, name, origin}) {
  return !name || origin === "native" ? label : `${name} ${label.slice(0, -name.length - 1).split("/").at(-1)}`;
}

function frameBox(node, depth, left, width, root) {
  const {frame} = node, {search} = view, whole = $("flame").clientWidth;
  const state = search && node !== root && (search.frames.has(frame) || search.has(frame.label)) ? ".match" : "";
  const tip = event => showTip(event,
    tipRow(h("code", frame.label)),
    frame.file && tipRow(h("span.soft", frame.file)),
    tipRow(`${count(node.blocks, "block")}, ${((100 * node.bytes) / view.device.rows.allocated[view.moment.row]).toFixed(1)}% of allocated`, size(node.bytes)));
  return h(`div.${frame.origin}${state}`, {
    color: node !== root && sharesOf(node)[0].bytes >= NEARLY_ALL * node.bytes ? colorOf(node) : "rest",
    style: {top: `${depth * FRAME_HEIGHT}px`, left: `${100 * left}%`, width: `${100 * width}%`},
    onclick: () => (hideTip(), showFlame(root, node)),
    onpointermove: tip,
    onpointerleave: hideTip,
  }, width * whole > 44 && `${frameText(frame)} · ${size(node.bytes)}`);
}

function showFlame(root, focus) {
  const narrowest = 2 / $("flame").clientWidth, boxes = [], callers = [];
  for (let node = focus.parent; node; node = node.parent) callers.unshift(node);
  callers.forEach((node, depth) => boxes.push(frameBox(node, depth, 0, 1, root)));
  let deepest = 0;
  for (const queue = [[focus, callers.length, 0]]; queue.length; ) {
    let [node, depth, left] = queue.pop();
    boxes.push(frameBox(node, depth, left, node.bytes / focus.bytes, root));
    deepest = Math.max(deepest, depth);
    for (const child of [...node.children.values()].sort(largestFirst)) {
      if (child.bytes / focus.bytes < narrowest) break;
      queue.push([child, depth + 1, left]);
      left += child.bytes / focus.bytes;
    }
  }
  $("flame").style.height = `${(deepest + 1) * FRAME_HEIGHT}px`;
  fill($("flame"), boxes);
}

function drawFlame() {
  for (const button of $("frames").children) button.ariaPressed = String(button.value === view.frames);
  $("frames").hidden = !view.process.names.frames.some(isPython);
  const root = flameTree(view);
  if (root.bytes) return showFlame(root, root);
  fill($("flame"), h("p.soft", emptyReason())).style.height = "";
}
