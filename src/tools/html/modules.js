// The module tree: live memory by the nn.Module whose forward pass made it.

// At first, only the way to the bulk of the memory is open.
const LEAST_OPEN_SHARE = 0.5;

// The model's class, and then the names of the path. A module that has no path goes by its class.
function moduleNames({path, folded, model}, isFolded) {
  const exact = path.split("."), shown = (isFolded ? folded : path).split(".");
  const names = shown.map((name, i) => ({name, layer: name !== exact[i] && exact.slice(0, i + 1).join(".")}));
  return model && model !== exact[0] ? [{name: model}, ...names] : names;
}

function growModules(groups, labels, isFolded) {
  const branch = (name, key) => emptyTotal({name, key, own: [], layers: new Set(), classes: new Set(), branches: new Map()});
  const root = branch("", "");
  for (const group of groups) {
    const module = labels.modules[group.key];
    let node = root;
    addTo(root, group);
    for (const {name, layer} of moduleNames(module, isFolded)) {
      node = obtain(node.branches, name, () => branch(name, `${node.key}.${name}`));
      addTo(node, group);
      if (layer) node.layers.add(layer);
    }
    node.own.push(group);
    if (module.className) node.classes.add(module.className);
  }
  return root;
}

const groupsUnder = node => [...node.own, ...[...node.branches.values()].flatMap(groupsUnder)];

function moduleTip(title, total, groups) {
  const blocks = groups.flatMap(group => group.members);
  return [tipRow(h("b", title), size(total.bytes)), useGroups(blocks).map(use => tipRow(use.name, size(use.bytes))), tipRow(h("span.soft", madeAt(total, blocks)))];
}

// Layers stand in their order, and anything else by size.
const isNumbered = node => [...node.branches.keys()].every(name => /^\d+$/.test(name));

// A module that only leads to one child shares that child's row, as in "model.layers.*".
function moduleNode(node, whole, isModel = false) {
  let {name} = node, layers = node.layers.size;
  while (!isModel && !layers && !node.own.length && node.branches.size === 1) {
    [node] = node.branches.values();
    name += `.${node.name}`;
    layers = node.layers.size;
  }
  const children = [...node.branches.values()].sort(isNumbered(node) ? (a, b) => a.name - b.name : largestFirst).map(child => moduleNode(child, whole));
  if (children.length && node.own.length) {
    const own = emptyTotal({key: `${node.key}\nown`, name: h("span.soft", "its own code")});
    for (const group of node.own) addTo(own, group);
    children.push(Object.assign(own, {tip: () => moduleTip(`${name}, outside its children`, own, node.own)}));
    if (!isNumbered(node)) children.sort(largestFirst);
  }
  const isBare = /^(\d+|\*)$/.test(name) && node.classes.size > 0 && node.classes.size <= 3; // a number says nothing without its class
  const title = [node.key.slice(1), !isModel && node.classes.size > 0 && ` (${[...node.classes].join(", ")})`];
  return {
    ...node,
    name: [h("code", breakable(name)), isBare && h("span.soft", ` ${[...node.classes].join(", ")}`), layers > 0 && [" ", h("span.chip", count(layers, "layer"))]],
    children,
    startsOpen: node.bytes >= LEAST_OPEN_SHARE * whole,
    tip: () => moduleTip(title, node, groupsUnder(node)),
  };
}

function useGroups(blocks) {
  return groupsOf(blocks, block => block.use).map(group => {
    const words = view.process.kinds[group.key]?.[1] ?? "use not known";
    return {...group, key: `use ${group.key}`, name: words, tip: () => moduleTip(words, group, [group])};
  });
}

function drawModules() {
  const {process: {labels}, device, selected, foldsLayers} = view, OUTSIDE = -1, UNKNOWN = -2;
  $("modules-card").hidden = !device.stackings.module.length;
  if ($("modules-card").hidden) return;
  const keyOf = ({isSummed, module, isWorkspace}) => (isSummed ? UNKNOWN : !module || isWorkspace ? OUTSIDE : labels.modules[module] ? module : UNKNOWN);
  const groups = groupsOf(selected.blocks, keyOf), made = groups.filter(({key}) => key > 0), root = growModules(made, labels, foldsLayers);
  const outside = groups.find(({key}) => key === OUTSIDE), unknown = groups.find(({key}) => key === UNKNOWN);
  const nodes = [
    ...[...root.branches.values()].map(model => ({...moduleNode(model, root.bytes, true), startsOpen: model.bytes >= root.bytes / 10})),
    outside && {...outside, name: "No module", children: device.stackings.use.length ? useGroups(outside.members) : [],
      startsOpen: outside.bytes >= root.bytes / 4},
    unknown && {...unknown, name: "Module not known"},
  ].filter(Boolean).sort(largestFirst);
  $("layers").hidden = !made.some(({key}) => labels.modules[key].folded !== labels.modules[key].path);
  $("layers").ariaPressed = String(!foldsLayers);
  $("modules-note").textContent = nodes.length ? "Which forward pass made each tensor." : emptyReason();
  drawTree("modules", nodes);
}
