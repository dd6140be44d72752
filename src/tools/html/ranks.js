// The job's table, and the rank that the one on show is compared with.

async function baselineFor(member) {
  const process = await loadProcess(member), own = view.process;
  const wanted = view.device.index === own.report.main_device ? process.report.main_device : view.device.index;
  const device = process.devices.find(({index}) => index === wanted) ?? process.devices.find(({memory}) => memory === "device");
  // Each trace counts from its own first event, so they are aligned by their hosts' clocks.
  const shift = member.start - own.member.start;
  return device ? {process, device, shift, times: device.rows.time.map(time => time + shift)} : null;
}

// Like is compared with like: peak with peak, and an OOM with the other's OOM or else its peak.
function baselineMoment({process, device, shift}) {
  const flags = view.device.rows.flags[view.moment.row];
  const row = flags & OOM ? device.lastWith(OOM) ?? device.lastWith(PEAK)
    : flags & (PEAK | END) ? device.lastWith(flags & PEAK || END)
    : heldRowNear(device, view.moment.time - shift, 0);
  return momentAt(process, device, row);
}

function rankRow(member, scale) {
  const isShown = member === view.process.member, isBaseline = member === view.baseline?.process.member;
  const outcome = member.failedAt === undefined ? h("span.soft", ENDINGS[member.ended])
    : [h("span.bad", member.requested === null ? "failed" : `${size(member.requested)} failed`), " at ",
      h("code", arrows(member.failedAt ?? "")), member.wentOn && "; went on"];
  const act = (action, target) => async () => (await action(member), $(target).scrollIntoView());
  return h(isShown ? "tr.current" : "tr",
    h("td.tight", memberName(member)),
    h("td.tight.soft.optional", member.host),
    h("td.meter", h("div", {style: {width: `${(100 * member.peak) / scale}%`}}, h("span", {color: member.failedAt === undefined ? "band0" : "bad"}))),
    h("td.number", atLeast(member) + size(member.peak)),
    h("td.number.soft.optional", atLeast(member) + size(member.reserved)),
    h("td.outcome", outcome),
    h("td.tight", member.detailed && !isShown && [
      h("button", {onclick: act(showMember, "verdict")}, "Show"),
      view.device && h("button", {disabled: isBaseline, onclick: act(compareWith, "timeline")}, "Compare")]));
}

function drawRanks() {
  const {members, size: total} = job, detailed = members.filter(member => member.detailed).length;
  $("ranks").hidden = total < 2;
  $("ranks-note").textContent = [
    members.length < total && `The table has room for ${digits(members.length)} of the ${digits(total)} processes.`,
    detailed < total && `The page holds ${detailed} in full, and lists those first; cutrace report --rank N --html FILE shows any other.`,
  ].filter(Boolean).join(" ");
  const scale = members.reduce((most, member) => Math.max(most, member.peak), 1);
  fill($("rank-table"),
    heading(["Process"], ["Host", ".optional"], ["", ".meter"], ["Peak", ".number"], ["Reserved", ".number.optional"], ["Outcome"], [""]),
    members.slice(0, view.shown.ranks).map(member => rankRow(member, scale)));
  offerMore($("more-ranks"), view.shown.ranks, members.length, "row", () => ((view.shown.ranks *= 4), drawRanks()));
}
