// What keeps the moment's tensors alive. Holders are searched for only at an OOM or a dump, so most moments borrow the nearest walk's.

// enum holder_role. A model has many such tensors, and listed one by one they would hide the other holders.
const MODEL_ROLES = {1: "weights", 2: "buffers", 3: "gradients", 4: "optimizer state", 6: "gathered parameters", 7: "unsharded gradients"};
const KV_CACHE_ROLE = 5, NOT_FOUND = 0, VIEW_WORDS = /; a view of [^;]*$/;

// In time order, each with the tensors that it saw, by address.
function walksOf({findings}) {
  const walks = new Map();
  findings.time.forEach((time, i) =>
    obtain(walks, time, () => ({time, tensors: new Map()})).tensors.set(findings.address[i], {born: findings.born[i], holder: findings.holder[i]}));
  return [...walks.values()].sort((a, b) => a.time - b.time);
}

// The search that was due for this row, if it is an OOM's, whether or not it ran.
const searchDueFor = ({searches}, {rows}, row) => (rows.flags[row] & OOM ? searches.findLast(({failure}) => failure === rows.time[row]) : undefined);

// An OOM's own, or else the nearest in time.
function walkFor(process, device, row) {
  const walks = (device.walks ??= walksOf(device)), time = device.rows.time[row], due = searchDueFor(process, device, row);
  const next = firstWhere(walks.length, i => walks[i].time >= time), before = walks[next - 1], after = walks[next];
  return (due && walks.find(walk => walk.time === due.time)) ?? (before && !(after?.time - time <= time - before.time) ? before : after);
}

// A holder's label, NOT_FOUND, or undefined if the walk did not see the block.
function holderIn(walk, {address, born}) {
  const seen = walk?.tensors.get(address);
  return seen?.born === born ? seen.holder : undefined;
}

function whyNoHolder(block, {process, device, moment: {walk, time, row}}) {
  if (block.holder === NOT_FOUND) return block.isWorkspace ? "cuBLAS workspaces, which PyTorch keeps" : "no holder found";
  if (!block.isSummed && block.born > walk.time) return "made after the search";
  if (block.isSummed || block.holder || device.findings.isCut || time > walk.time) return "holder not known";
  return searchDueFor(process, device, row)?.time === walk.time ? "freed before the error reached Python, as an operator's temporaries are" : "freed before the search";
}

// The path stands out from the words around it.
function holderWords(text, path) {
  const name = path && [path, path.replace(/\[\*\]$/, "")].find(name => text.includes(` ${name}`));
  if (!name) return text;
  const after = text.search(/(held by|graph of|, as) /), at = text.indexOf(` ${name}`, Math.max(after, 0) + 4) + 1 || text.indexOf(` ${name}`) + 1;
  return [text.slice(0, at), h("code.path", breakable(name)), text.slice(at + name.length)];
}

function holderNode(group, holders) {
  const {key, members} = group, holder = holders[members[0].holder], remark = madeAt(group, members);
  if (!holder) return {...group, name: h("span.soft", key), remark};
  if (holder.role in MODEL_ROLES) {
    const children = groupsOf(members, block => holders[block.holder].path ?? holders[block.holder].text)
      .map(part => ({...part, key: `${key}\n${part.key}`, name: h("code", breakable(part.key)), remark: blockCount(part)}));
    return {...group, name: [key, " ", h("span.chip", count(group.blocks, "block"))], children};
  }
  const isOneText = members.every(block => holders[block.holder]?.text === holder.text);
  const words = holderWords(isOneText ? holder.text : `${holder.text.replace(VIEW_WORDS, "")}; views keep each whole storage`, holder.path);
  return {...group, name: [holder.role === KV_CACHE_ROLE && "KV cache, ", words], remark};
}

function whyNoWalk({searches, report}, due) {
  const {shortcoming} = due ?? searches.findLast(search => search.shortcoming) ?? {};
  if (report.from_snapshot) return "A PyTorch snapshot has no holders.";
  if (shortcoming) return `Holders are not known. ${shortcoming}`;
  if (searches.length) return "The page has no search for holders that saw this memory.";
  return "This trace has no search for holders. One runs when PyTorch's OOM reaches Python, or when the job calls cutrace.dump().";
}

function holdersNote({process, device, moment: {walk, time}}, due) {
  const isOwn = due?.time === walk.time, search = process.searches.find(search => search.time === walk.time);
  const gap = `${duration(Math.abs(walk.time - time))} ${walk.time < time ? "before" : "after"} this moment`;
  return [
    isOwn ? "From the search at this OOM." : h("b", `From the search at ${seconds(walk.time)}, ${gap}.`),
    isOwn ? " It finds one path to each tensor; there may be others." : " Something else may have held these tensors at this moment.",
    search?.shortcoming && ` ${search.shortcoming}`,
    !isOwn && due?.shortcoming && ` This OOM has none of its own. ${due.shortcoming}`,
    device.findings.isCut && " The page had room for only the latest searches' largest tensors.",
  ];
}

function drawHolders() {
  const {process, device, moment, selected} = view, {holders} = process.labels, due = searchDueFor(process, device, moment.row);
  const keyOf = block => {
    const holder = holders[block.holder];
    return holder ? MODEL_ROLES[holder.role] ?? holder.text.replace(VIEW_WORDS, ";") : whyNoHolder(block, view);
  };
  const nodes = moment.walk ? groupsOf(selected.blocks, keyOf).map(group => holderNode(group, holders)) : [];
  $("holders-card").hidden = !device.hasTensors;
  $("holders-card").classList.toggle("empty", !moment.walk);
  fill($("holders-note"), !moment.walk ? whyNoWalk(process, due) : nodes.length ? holdersNote(view, due) : emptyReason());
  drawTree("holders", nodes);
}
