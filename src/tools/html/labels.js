// Shapes, modules and holders. A total's shape is undefined while it has no block, and null if they have none in common.

// A BigInt only where it must be, since those are slow to compare.
const exactNumber = text => (Number.isSafeInteger(Number(text)) ? Number(text) : BigInt(text));

function readLabels({shapes, ...rest}) {
  const parsed = new Map();
  const parse = text => {
    const [dtype, sizes] = text.slice(0, -1).split("["), least = sizes ? sizes.split(",").map(exactNumber) : [];
    return {dtype, least, most: least};
  };
  const dtypes = new Set(Object.values(shapes).map(text => text.split("[")[0]));
  return {...rest, shapes, dtypes, shape: id => (shapes[id] ? obtain(parsed, shapes[id], () => parse(shapes[id])) : null)};
}

function covers(a, b) {
  for (let i = 0; i < a.least.length; i++) if (b.least[i] < a.least[i] || b.most[i] > a.most[i]) return false;
  return true;
}

// As shape_merge in core/labels/shape.c, but it changes neither, since blocks share their shapes.
function mergeShapes(a, b) {
  if (a === undefined || b === undefined || a === b) return a === undefined ? b : a;
  if (!a || !b || a.dtype !== b.dtype || a.least.length !== b.least.length) return null;
  if (covers(a, b)) return a;
  return {
    dtype: a.dtype,
    least: a.least.map((own, i) => (own < b.least[i] ? own : b.least[i])),
    most: a.most.map((own, i) => (own > b.most[i] ? own : b.most[i])),
  };
}

const shapeText = ({dtype, least, most}) => `${dtype}[${least.map((own, i) => (own === most[i] ? own : `${own}..${most[i]}`))}]`;
const blockCount = ({blocks, shape}) => (shape ? `${digits(blocks)} x ${shapeText(shape)}` : count(blocks, "block"));
