// The three ways to divide allocated memory: by use, module or line. The chosen one stacks the timeline and colours every block.

// By their keys in the report, and in the order of enum use.
const USES = {weights: "weights", gradients: "gradients", optimizer_state: "optimizer state", activations: "activations", temporaries: "temporaries", other: "other tensors"};
const USE_COUNT = Object.keys(USES).length, TEMPORARIES = 4;
const FINER_COLORS = ["finer0", "finer1", "finer2"], LEAST_FINER_SHARE = 0.02;

// The finer kinds, such as the KV cache, that are large enough at the verdict's moment to have a colour of their own.
function finerKinds({report: {oom, devices, main_device}, kinds}) {
  const device = devices.find(({index}) => index === main_device);
  const [allocated, sums] = oom ? [oom.allocated_bytes, oom.kinds] : [device?.peak_allocated_bytes, device?.peak_kinds];
  const bytesOf = key => (sums ?? []).reduce((sum, {kind, bytes}) => sum + (kind === key ? bytes : 0), 0);
  return kinds.map(([key, name, use], kind) => ({kind, name, use, bytes: bytesOf(key)}))
    .filter(({kind, bytes}) => kind >= USE_COUNT && bytes > 0 && bytes >= LEAST_FINER_SHARE * allocated).sort(largestFirst)
    .slice(0, FINER_COLORS.length).map((part, i) => ({...part, color: FINER_COLORS[i]}));
}

function stackingByUse(process, own) {
  const finer = finerKinds(process);
  const parts = Object.values(USES).flatMap((name, use) => [{name, kind: use, color: `use${use}`}, ...finer.filter(part => part.use === use)]);
  const partOf = process.kinds.map(([, , use], kind) => parts.find(part => part.kind === kind) ?? parts.find(part => part.kind === use));
  const bands = new Map();
  for (const {kind, bytes} of own) {
    const {name, color} = partOf[kind], band = obtain(bands, partOf[kind], () => ({name, color, bytes: new Float64Array(bytes.length)}));
    bytes.forEach((value, row) => (band.bytes[row] += value));
  }
  // What lasts lies lowest, so "other" goes under the activations: a leak then shows as a wedge and not as a wave.
  const level = ({kind}) => [0, 2, 1, 4, 5, 3][process.kinds[kind][2]];
  return {
    bands: parts.filter(part => bands.has(part)).sort((a, b) => level(a) - level(b)).map(part => bands.get(part)),
    restName: "use not known",
    colorOf: block => partOf[block.use]?.color,
  };
}

// The steadiest bands lie lowest, so that their edges stay level; among those, the longest lived.
function steadiestFirst(bands) {
  const measured = bands.map(band => {
    let peak = 1, variation = 1, presence = 0, previous = 0;
    for (const value of band.bytes) {
      peak = Math.max(peak, value);
      variation += Math.abs(value - previous);
      presence += value > 0;
      previous = value;
    }
    return {...band, volatility: Math.floor(Math.log(variation / peak) / Math.log(6)), presence};
  });
  return measured.sort((a, b) => a.volatility - b.volatility || b.presence - a.presence).map((band, i) => ({...band, isCode: true, color: `band${i}`}));
}

function stackingByModule(own) {
  const named = steadiestFirst(own.filter(band => !band.isOthers)), others = own.find(band => band.isOthers);
  const colors = new Map(named.flatMap(band => Array.from(band.modules, id => [id, band.color])));
  const isAmbiguous = band => band.model && band.model !== band.name && named.some(other => other !== band && other.name === band.name);
  return {
    bands: [...named.map(band => (isAmbiguous(band) ? {...band, name: `${band.name} of ${band.model}`} : band)), ...others ? [{...others, color: "others"}] : []],
    restName: "no module",
    restIsLowest: true, // it has the weights
    colorOf: block => (block.module && !block.isWorkspace ? colors.get(block.module) ?? "others" : undefined),
  };
}

function stackingByLine(own) {
  const bands = steadiestFirst(own), colors = new Map(bands.map(band => [band.line, band.color]));
  return {bands, restName: "other lines", colorOf: block => colors.get(block.stack.site.line)};
}

// Those that the device's trace has the facts for.
function stackingsOf(process, {stackings: {use, module, site}, rows}) {
  const all = {use: use.length && stackingByUse(process, use), module: module.length && stackingByModule(module), site: stackingByLine(site)};
  for (const stacking of Object.values(all).filter(Boolean))
    stacking.rest = rows.allocated.map((bytes, row) => stacking.bands.reduce((left, band) => left - band.bytes[row], bytes));
  return all;
}

function bandsUpward({bands, rest, restName, restIsLowest}) {
  const others = rest.some(bytes => bytes > 0) ? [{name: restName, color: "rest", bytes: rest, isRest: true}] : [];
  return restIsLowest ? [...others, ...bands] : [...bands, ...others];
}

// Where no tensor is a model's, the uses are only "temporaries" and "other", and the lines say more.
const firstStacking = ({kinds}, {stackings}) => (stackings.use.some(({kind}) => kinds[kind][2] < TEMPORARIES) ? "use" : "site");

// A total's bytes in each colour, the largest first.
const sharesOf = total => [...total.colors].map(([color, bytes]) => ({color, bytes})).sort(largestFirst);
const colorOf = total => sharesOf(total)[0]?.color ?? "rest";

function meter(total, scale) {
  const parts = sharesOf(total).filter(({bytes}) => bytes > 0).map(({color, bytes}) => h("span", {color, style: {flexGrow: bytes / total.bytes}}));
  return h("td.meter", total.bytes > 0 && h("div", {style: {width: `${(100 * total.bytes) / scale}%`}}, parts));
}
