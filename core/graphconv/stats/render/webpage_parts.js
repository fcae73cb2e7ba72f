// The net as a tree of parts, which are scopes and nodes, and how their figures read.
// Text from the model only ever reaches the page as text nodes and attribute values.
const PAGE = 200; // rows that a list shows at a time
const PARAMS = 0, MACS = 1, FLOPS = 2, ACTIVATION_BYTES = 3, BYTES_READ = 4; // places in DATA.figures
const byId = (id) => document.getElementById(id);

function make(tag, attributes, ...children) {
  const element = document.createElement(tag);
  for (const [key, value] of Object.entries(attributes)) {
    if (key.startsWith("on")) element[key] = value;
    else if (value !== undefined) element.setAttribute(key, value);
  }
  element.append(...children);
  return element;
}

/** The packed tree with readable keys. A scope that holds nothing but another shares its line. */
function unpack(packed, parent) {
  let label = packed.n ?? "";
  while (parent && packed.c?.length === 1 && packed.c[0].c?.length && !label.includes(" ×")) {
    packed = packed.c[0];
    label += `/${packed.n}`;
  }
  const part = {
    label, parent, name: parent?.name ? `${parent.name}/${label}` : label,
    op: packed.o ?? "", shape: packed.s ?? "", field: packed.r ?? "", stats: packed.v, reason: packed.w,
    count: packed.k ?? 1, rates: packed.t ?? [], inputs: packed.i ?? [], facts: DATA.facts[packed.a - 1],
    amounts: packed.f ?? [], unknown: packed.u ?? [], shown: PAGE, open: false,
  };
  part.children = (packed.c ?? []).map((child) => unpack(child, part));
  return part;
}

const whole = unpack(DATA.tree);
const folded = DATA.folded ? unpack(DATA.folded) : whole;
const amount = (part, figure) => part.amounts[figure] ?? 0;
const share = (part, figure) => amount(part, figure) / (amount(whole, figure) || 1);

const firstRoot = DATA.hasValues ? whole : folded; // blocks that cost the same do not hold the same values
const preferredFigures = DATA.hasTimes ? [DATA.figures.length - 1] : [MACS, FLOPS, PARAMS, ACTIVATION_BYTES];
const state = {
  root: firstRoot, zoom: firstRoot, selected: null, shown: PAGE,
  metric: preferredFigures.find((figure) => amount(whole, figure)) ?? PARAMS,
};

const UNITS = {
  count: { base: 1000, names: ["", "K", "M", "G", "T", "P", "E"] },
  bytes: { base: 1024, names: [" B", " KiB", " MiB", " GiB", " TiB", " PiB", " EiB"] },
  time: { base: 1000, names: [" ns", " µs", " ms", " s"] },
};

function amountText(part, figure) {
  const isBound = part.unknown.includes(figure);
  let value = amount(part, figure), power = 0;
  if (!value) return isBound ? "?" : "";
  const { base, names } = UNITS[DATA.figures[figure].unit];
  for (; value >= 999.5 && power < names.length - 1; power++) value /= base;
  let decimals = 0;
  if (power && value < 99.95) decimals = value < 9.995 ? 2 : 1;
  return `${isBound ? "≥" : ""}${value.toFixed(decimals)}${names[power]}`;
}

function shareText(part, figure) {
  const percent = 100 * share(part, figure);
  if (percent === 0 || percent === 100) return percent ? "100%" : "";
  return percent < 0.05 ? "<0.1%" : `${Math.min(percent, 99.9).toFixed(1)}%`;
}

/** What to say of a part that stands for several, unless its own label says so. */
const sumNote = (part) => (part.count > 1 && !part.label.endsWith(` ×${part.count}`) ? `sum of ${part.count}` : "");
