// A table of totals whose rows open to their parts. A node is a total with `key`, `name` and `children`, which add up to it.

const TREE_ROWS = 8, FEWEST_TREE_ROWS = 4, LEAST_ROW_SHARE = 0.002;

// The smallest are one row, which opens in place.
function treeRows(nodes, parentKey, depth, tree) {
  const restKey = `${tree.id}\n${parentKey}\nmore`, widened = view.widened.get(restKey) ?? 0;
  const least = LEAST_ROW_SHARE * nodes.reduce((sum, node) => sum + node.bytes, 0);
  const limit = widened ? TREE_ROWS * 4 ** widened : clamp(nodes.filter(node => node.bytes >= least).length, FEWEST_TREE_ROWS, TREE_ROWS);
  const isCut = nodes.length > limit + 1, largest = new Set(isCut ? [...nodes].sort(largestFirst).slice(0, limit) : nodes);
  const rest = emptyTotal({key: restKey, name: h("span.soft", `${digits(nodes.length - limit)} more`)});
  const rows = nodes.map(node => {
    if (!largest.has(node)) return addTo(rest, node);
    const key = `${tree.id}\n${node.key}`, hasParts = node.children?.length > 0;
    const isOpen = hasParts && (view.toggled.get(key) ?? Boolean(node.startsOpen));
    return [treeRow(node, key, depth, tree, isOpen, hasParts && (() => view.toggled.set(key, !isOpen))), isOpen && treeRows(node.children, node.key, depth + 1, tree)];
  });
  return [rows, isCut && treeRow(rest, restKey, depth, tree, false, () => view.widened.set(restKey, widened + 1))];
}

function treeRow(node, key, depth, tree, isOpen, change) {
  const onclick = () => {
    change();
    hideTip();
    drawTree(tree.id, tree.nodes);
    [...$(tree.id).rows].find(row => row.key === key)?.focus({preventScroll: true});
  };
  const controls = change && {tabIndex: 0, ariaExpanded: String(isOpen), onclick, onkeydown: event => event.key === "Enter" && onclick()};
  const row = h("tr", {key, ariaLevel: depth + 1, ...controls, onpointermove: event => node.tip && showTip(event, node.tip()), onpointerleave: hideTip},
    h("td.name", h("div", h("p", node.name), node.remark && h("p.remark", node.remark))),
    meter(node, tree.scale),
    h("td.number", {title: `${node.bytes} bytes`}, size(node.bytes)));
  row.style.setProperty("--depth", depth);
  return row;
}

function drawTree(id, nodes) {
  const scale = nodes.reduce((most, node) => Math.max(most, node.bytes), 1);
  fill($(id), treeRows(nodes, "", 0, {id, nodes, scale}));
}

// "3 x float32[8,512], made at train.py:12 step"
function madeAt(total, blocks) {
  const [first, second] = linesOf(stacksOf(blocks));
  return [blockCount(total), `, ${second ? "most " : ""}made at `, h("code", {title: first.site.source ?? ""}, first.site.head)];
}
