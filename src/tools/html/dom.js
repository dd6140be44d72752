// Elements, canvases and units. Text enters the document only as text nodes.

const $ = id => document.getElementById(id);

// h("td.number", {title}, "text", child, ...). `color` names a CSS variable; null and false are skipped.
function h(selector, ...parts) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  if (classes.length) element.className = classes.join(" ");
  if (parts[0]?.constructor === Object) {
    const {color, style, ...properties} = parts.shift();
    Object.assign(element, properties);
    Object.assign(element.style, style);
    if (color) element.style.setProperty("--color", `var(--${color})`);
  }
  return fill(element, parts);
}

function fill(element, ...children) {
  element.replaceChildren();
  for (const child of children.flat(Infinity)) if (child || child === 0) element.append(child);
  return element;
}

const swatch = (color, shape = "") => h(`i${shape}`, {color});
// A long path may wrap after its dots and underscores, and not in the midst of a name.
const breakable = text => text.split(/(?<=\.)(?=\D)|(?<=[a-z]_)(?=[a-z])/).map((part, i) => [i > 0 && h("wbr"), part]);
// The user's line that a library's site is under is often the same in every row, so it is set back.
const siteName = name => h("code", name.split(/(?=, under )/).map((part, i) => (i ? h("span.soft", part) : part)));
const heading = (...cells) => h("tr", cells.filter(Boolean).map(([text, kind = ""]) => h(`th${kind}`, text)));

// Sets up the button under a table that shows `shown` of `total` rows.
function offerMore(button, shown, total, noun, action) {
  button.hidden = shown >= total;
  button.textContent = `Show more (${count(total - shown, noun)} left)`;
  button.onclick = action;
}

function size(bytes) {
  if (Number.isNaN(bytes ?? NaN)) return "unknown";
  if (bytes < 0) return "-" + size(-bytes);
  const units = ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"];
  let power = 0;
  while (power < 6 && bytes / 1024 ** power >= 1023.995) power++;
  return `${(bytes / 1024 ** power).toFixed(power ? 2 : 0)} ${units[power]}`;
}

// Times are in microseconds.
function duration(time) {
  if (time < 1e3) return `${Math.round(time)} µs`;
  if (time < 1e6) return `${(time / 1e3).toFixed(time < 1e4 ? 1 : 0)} ms`;
  if (time < 120e6) return `${(time / 1e6).toFixed(1)} s`;
  return time < 7200e6 ? `${(time / 60e6).toFixed(0)} min` : `${(time / 3600e6).toFixed(1)} h`;
}

// Every digit, as --at takes it.
const seconds = time => `${(time / 1e6).toFixed(6)} s`;
const digits = number => number.toLocaleString("en");
const count = (number, noun) => `${digits(number)} ${noun}${number === 1 ? "" : "s"}`;
const hex = address => `0x${address.toString(16)}`;
const clamp = (value, low, high) => Math.max(low, Math.min(high, value));
const largestFirst = (a, b) => b.bytes - a.bytes;

function obtain(map, key, make) {
  if (!map.has(key)) map.set(key, make());
  return map.get(key);
}

// The first index below `length` for which `test` holds, given that it holds from there on.
function firstWhere(length, test) {
  let low = 0;
  while (low < length) {
    const middle = (low + length) >> 1;
    if (test(middle)) length = middle;
    else low = middle + 1;
  }
  return low;
}

const paints = new Map();
const paint = name => obtain(paints, name, () => getComputedStyle(document.body).getPropertyValue(`--${name}`));

// A cleared 2D context that draws in CSS pixels.
function contextOf(canvas) {
  const width = canvas.clientWidth, height = canvas.clientHeight;
  canvas.width = Math.round(width * devicePixelRatio);
  canvas.height = Math.round(height * devicePixelRatio);
  const ctx = canvas.getContext("2d");
  ctx.scale(devicePixelRatio, devicePixelRatio);
  ctx.font = "11px system-ui, sans-serif";
  return {ctx, width, height};
}

function showTip(event, ...content) {
  const tip = fill($("tip"), content), gap = 14;
  tip.hidden = false;
  const {offsetWidth: width, offsetHeight: height} = tip;
  const fits = event.clientX + gap + width < document.documentElement.clientWidth;
  tip.style.left = `${Math.max(4, fits ? event.clientX + gap : event.clientX - gap - width)}px`;
  tip.style.top = `${clamp(event.clientY + gap, 4, innerHeight - height - 4)}px`;
}

function hideTip() {
  $("tip").hidden = true;
}

const tipRow = (label, value) => h("p", h("span", label), value && h("b", value));
