// The segment map: all reserved memory to one scale, then each segment with what pins it.

const MAP_LINES = 8;

function pieceColor(piece) {
  if (!piece.stack) return "idle";
  return piece.kind === PENDING ? "pending" : piece.color;
}

// For each of `length` pixels: its largest piece that is not stranded, and how much of it is stranded.
function rasterize(runs, starts, length) {
  const pieces = new Array(length), covers = new Float32Array(length), stranded = new Float32Array(length), edges = [];
  const scale = length / starts.at(-1), crowd = new Uint32Array(length);
  runs.forEach((run, i) => {
    for (const piece of run.pieces) {
      const from = (starts[i] + piece.address - run.address) * scale, to = Math.min(from + piece.bytes * scale, length);
      const startsRun = piece === run.pieces[0], isStranded = piece.pins?.length && piece !== view.piece;
      if (from >= 1 && (startsRun ? run : piece).bytes * scale > 5) edges.push([Math.round(from), startsRun]);
      for (let x = Math.max(0, Math.floor(from)); x < to; x++) {
        const cover = Math.min(to, x + 1) - Math.max(from, x);
        crowd[x]++;
        if (isStranded) stranded[x] += cover;
        else if (cover > covers[x]) (covers[x] = cover), (pieces[x] = piece);
      }
    }
  });
  // Where just two pieces meet, a sharp edge is truer than a share.
  return {pieces, stranded: stranded.map((part, x) => (crowd[x] > 2 ? part : Math.round(part))), edges};
}

// Lays `runs` end to end over `lines` lines. A pixel that is partly stranded is filled that high.
function drawRuns(canvas, runs, lines) {
  const {ctx, width, height} = contextOf(canvas), pitch = height / lines, thickness = lines > 1 ? pitch - 3 : pitch;
  const starts = [0], length = width * lines;
  for (const run of runs) starts.push(starts.at(-1) + run.bytes);
  const {pieces, stranded, edges} = rasterize(runs, starts, length);
  const column = (x, part, color, alpha = 1) => {
    ctx.fillStyle = paint(color);
    ctx.globalAlpha = alpha;
    ctx.fillRect(x % width, Math.floor(x / width) * pitch + thickness * (1 - part), 1, thickness * part);
  };
  pieces.forEach((piece, x) => {
    const isFaded = view.search && piece.stack && piece !== view.piece && !view.search.matches(piece);
    column(x, 1, piece === view.piece ? "ink" : pieceColor(piece), isFaded ? 0.15 : 1);
  });
  stranded.forEach((part, x) => part > 0.02 && column(x, Math.min(part, 1), "stranded"));
  for (const [x, startsRun] of edges) column(x, 1, "card", startsRun ? 1 : 0.4);
  watchRuns(canvas, event => {
    const line = clamp(Math.floor(event.offsetY / pitch), 0, lines - 1);
    const offset = ((line * width + event.offsetX) / length) * starts.at(-1);
    const index = Math.max(0, firstWhere(runs.length, i => starts[i] > offset) - 1), run = runs[index];
    const after = firstWhere(run.pieces.length, i => run.pieces[i].address - run.address > offset - starts[index]);
    return {run, piece: run.pieces[Math.max(0, after - 1)]};
  });
}

function watchRuns(canvas, find) {
  canvas.onpointermove = event => showTip(event, describePiece(find(event)));
  canvas.onpointerleave = hideTip;
  canvas.onclick = event => {
    const found = find(event), {piece} = found;
    view.piece = piece === view.piece ? null : piece;
    const stack = piece.stack ?? piece.pins[0]?.stack;
    fill($("piece"), describePiece(found), stack && stackList(view.process.names, stack));
    drawSegments();
  };
}

function pinList(pins) {
  const most = 4;
  const sites = linesOf(pins).flatMap(line => line.sites).sort(largestFirst);
  return [
    sites.slice(0, most).map(total =>
      h("p", h("code", total.site.whole, h("span.soft", ` (${blockCount(total)}, ${size(total.bytes)})`)))),
    sites.length > most && h("p.soft", `and ${count(sites.length - most, "more site")}`),
  ];
}

function pinSummary(pins) {
  const [first, ...others] = linesOf(pins);
  if (!first) return null;
  const more = others.length ? `, and ${count(others.length, "more line")}` : "";
  return [swatch(colorOf(first)), siteName(first.site.name), " ", h("span.soft.tight", `${count(first.blocks, "block")}${more}`)];
}

function describePiece({run, piece}) {
  const place = h("p.soft", `at ${hex(piece.address)}, in ${run.isPage ? "an expandable" : "a"} segment of ${size(run.bytes)}`);
  if (!piece.stack) {
    const state = piece.pins.length ? "stranded, pinned by" : "idle; no block pins it";
    return [h("p", h("b", `${size(piece.bytes)} ${state}`)), pinList(piece.pins), place];
  }
  const {site} = piece.stack, state = piece.kind === PENDING ? "freed, waiting for another stream" : "block";
  const {process: {labels, kinds}, moment} = view, module = labels.modules[piece.module]?.place;
  const holder = labels.holders[piece.holder], use = kinds[piece.use]?.[1];
  return [
    h("p", h("b", `${size(piece.bytes)} ${state}, ${duration(moment.time - piece.born)} old`), use && h("span.soft", ` counted as ${use}`)),
    (piece.shape || module) && h("p", h("span", piece.shape && h("code", shapeText(piece.shape)), piece.shape && module && ", ", module && `made ${module}`)),
    h("p", h("code", site.whole)),
    sourceLine(site.source),
    holder && h("p", h("span", holder.text, " ", h("span.soft.tight", `(found at ${seconds(moment.walk.time)})`))),
    place,
  ];
}

function whyNoMap({device, moment}) {
  const flags = device.rows.flags[moment.row];
  if (!device.hasTensors) return "This memory comes straight from the driver, which hides its layout.";
  if (flags & COARSE) return "The ring no longer has this moment's blocks.";
  if (flags & SUMMED) return "This moment has too many blocks for the page, which holds its totals by site.";
  return "The trace does not have every block and segment of this moment.";
}

// Modules and lines have long names, and their colours are in the tables above.
function drawMapLegend({stacking, stackings, moment}) {
  const used = new Set(moment.blocks.map(block => block.color));
  const uses = stacking === stackings.use ? stacking.bands.filter(({color}) => used.has(color)) : [];
  const others = [{name: "stranded", color: "stranded"}, {name: "idle, which empty_cache() can return", color: "idle"}, moment.pending > 0 && {name: "pending", color: "pending"}];
  fill($("map-legend"), [...uses, ...others].filter(Boolean).map(({name, color}) => h("li", swatch(color), name)));
}

function drawSegments() {
  const {moment: {runs}, search} = view;
  for (const part of document.querySelectorAll(".has-map")) part.hidden = !runs?.length;
  $("map-note").textContent = !runs ? whyNoMap(view) : `${count(runs.length, "segment")}, in address order and to one scale.`;
  $("piece").hidden = !view.piece;
  if (!runs?.length) return;
  drawRuns($("map"), runs, MAP_LINES);
  drawMapLegend(view);
  const listed = runs.filter(run => !search || run.pieces.some(piece => piece.stack && search.matches(piece)));
  const shown = listed.sort((a, b) => b.stranded - a.stranded || largestFirst(a, b)).slice(0, view.shown.segments);
  const strips = shown.map(() => h("canvas"));
  fill($("segments"),
    heading(["Stranded", ".number"], ["Segment", ".number"], ["Blocks and holes"], ["Pinned by"]),
    shown.map((run, i) => h("tr", {title: hex(run.address)},
      h("td.number", {title: `${run.stranded} bytes`}, size(run.stranded)), h("td.number.soft", size(run.bytes)), h("td.strip", strips[i]), h("td.pins", pinSummary(run.pins)))));
  shown.forEach((run, i) => drawRuns(strips[i], [run], 1));
  offerMore($("more-segments"), shown.length, listed.length, "segment", () => ((view.shown.segments *= 4), drawSegments()));
}
