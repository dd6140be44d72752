// Live memory as a table: lines, the sites on each, and their stacks. With a baseline, both ranks' bytes.

// Adds what the baseline holds, with the largest differences first.
function pairLines(lines, baselineLines) {
  const pair = (ours, theirs, keyOf) => {
    const byKey = new Map(ours.map(total => [keyOf(total.site), Object.assign(total, {baselineBytes: 0})]));
    for (const total of theirs) {
      const own = obtain(byKey, keyOf(total.site), () => emptyTotal({site: total.site, sites: []}));
      Object.assign(own, {baselineBytes: total.bytes, baselineSites: total.sites});
    }
    const gap = total => Math.abs(total.bytes - total.baselineBytes);
    return [...byKey.values()].sort((a, b) => gap(b) - gap(a) || largestFirst(a, b));
  };
  const paired = pair(lines, baselineLines, site => site.name);
  for (const line of paired) line.sites = pair(line.sites, line.baselineSites ?? [], site => site.detail + site.callers);
  return paired;
}

// Where a row's blocks have no shape in common, the one that nearly all its bytes have.
function mainShape({parts = [], bytes}) {
  const sums = new Map();
  for (const {members} of parts) for (const block of members) if (block.shape) sums.set(block.shape, (sums.get(block.shape) ?? 0) + block.bytes);
  return [...sums].find(([, sum]) => sum >= NEARLY_ALL * bytes)?.[0];
}

function totalRow(kind, key, name, total, {scale, hasShapes}) {
  const {baseline, moment, opened} = view, gap = total.bytes - total.baselineBytes;
  const toggle = () => {
    if (!opened.delete(key)) opened.add(key);
    drawSites();
    [...$("sites").rows].find(row => row.key === key).focus({preventScroll: true});
  };
  const onkeydown = event => event.key === "Enter" && toggle();
  const main = total.shape || mainShape(total), shape = main && shapeText(main);
  return h(`tr.${kind}`, {key, tabIndex: 0, ariaExpanded: String(opened.has(key)), onclick: toggle, onkeydown},
    h("td.wide", name, kind === "line" && sourceLine(total.site.source), shape && h("code.soft.narrow", !total.shape && "mostly ", shape)),
    meter(total, scale),
    h("td.number", size(total.bytes)),
    baseline && [h("td.number", size(total.baselineBytes)), h(`td.number.${gap > 0 ? "bad" : gap ? "good" : "soft"}`, gap ? (gap > 0 ? "+" : "") + size(gap) : "same")],
    h("td.number.soft", digits(total.blocks)),
    hasShapes && h("td.shape.optional", shape && h("code", h("span.soft", total.shape ? "x " : "mostly "), shape)),
    h("td.number.soft.optional", total.blocks > 0 && duration(moment.time - total.born)));
}

function lineRows(line, table) {
  const {opened, process} = view, key = `${line.isOutside} ${line.site.name}`, only = line.sites.length === 1 && line.sites[0];
  const stackRow = ({stack}) => h("tr.frames", h("td", {colSpan: 8}, stack ? stackList(process.names, stack) : "Only the other rank holds this."));
  const name = [swatch(colorOf(line)), h("code", line.site.head), h("code.soft", only && only.site.detail),
    line.site.context && h("code.soft", line.site.context),
    line.isOutside && [" ", h("span.chip", "outside PyTorch")]];
  const rows = [totalRow("line", key, name, line, table)];
  if (!opened.has(key)) return rows;
  const {context, contextSource} = line.site;
  if (contextSource) rows.push(h("tr.context", h("td", {colSpan: 8}, sourceLine(contextSource, context.replace(/^, /, "")))));
  if (only) return [rows, stackRow(only)];
  return [rows, line.sites.map(total => {
    const {detail, callers} = total.site, siteKey = `${key}\n${detail}${callers}`;
    return [totalRow("site", siteKey, h("code", (detail.trim() || "the line itself") + callers), total, table), opened.has(siteKey) && stackRow(total)];
  })];
}

function drawSites() {
  const {selected, baseline, process} = view;
  const gather = part => {
    const lines = linesOf(selected[part]);
    return baseline ? pairLines(lines, linesOf(baseline.selected[part])) : lines;
  };
  const lines = [...gather("stacks"), ...gather("outside").map(line => ({...line, isOutside: true}))];
  const scale = lines.reduce((most, line) => Math.max(most, line.bytes), 1);
  const hasShapes = lines.some(line => line.sites.some(total => total.shape)) || lines.some(mainShape);
  $("sites").classList.toggle("shaped", hasShapes);
  fill($("sites"),
    heading(["Allocated at"], ["", ".meter"], [baseline ? memberName(process.member) : "Size", ".number"],
      baseline && [memberName(baseline.process.member), ".number"], baseline && ["Difference", ".number"], ["Blocks", ".number"],
      hasShapes && ["Shape", ".optional"], ["Oldest", ".number.optional"]),
    lines.slice(0, view.shown.sites).map(line => lineRows(line, {scale, hasShapes})),
    !lines.length && h("tr", h("td.soft", {colSpan: 8}, emptyReason())));
  offerMore($("more-sites"), view.shown.sites, lines.length, "line", () => ((view.shown.sites *= 4), drawSites()));
}

function emptyReason() {
  if (!(view.device.rows.moment[view.moment.row] >= 0)) return "The ring no longer has this moment's sites.";
  return view.search ? "Nothing alive at this moment matches." : "Nothing is allocated at this moment.";
}
