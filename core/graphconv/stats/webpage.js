// Text from the model only ever reaches the page as text nodes and attribute values.
const PAGE = 200; // rows that a list shows at a time
const LEVELS = 6, LEVEL_HEIGHT = 46, THINNEST = 4; // of the chart; pixels
const STATS = ["mean", "std", "min", "max", "NaN", "Inf"];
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
    amounts: packed.f ?? [], unknown: packed.u ?? [], shown: PAGE, open: false,
  };
  part.children = (packed.c ?? []).map((child) => unpack(child, part));
  return part;
}

const whole = unpack(DATA.tree);
const folded = DATA.folded ? unpack(DATA.folded) : whole;
const amount = (part, figure) => part.amounts[figure] ?? 0;
const share = (part, figure) => amount(part, figure) / (amount(whole, figure) || 1);
const first = DATA.hasValues ? whole : folded; // blocks that cost the same do not hold the same values
const state = { root: first, zoom: first, sort: null, direction: 1, shown: PAGE };
state.metric = [1, 2, 0, 3].find((figure) => amount(whole, figure)) ?? 0;

function amountText(part, figure) {
  const bound = part.unknown.includes(figure);
  let value = amount(part, figure), power = 0;
  if (!value) return bound ? "?" : "";
  const { bytes } = DATA.figures[figure];
  for (; value >= 999.5 && power < 6; power++) value /= bytes ? 1024 : 1000;
  const prefix = " KMGTPE"[power].trim();
  const digits = power ? value.toFixed((value < 9.995) + (value < 99.95)) : value;
  return `${bound ? "≥" : ""}${digits}${bytes ? ` ${prefix}${power ? "iB" : "B"}` : prefix}`;
}

function shareText(part, figure) {
  const percent = 100 * share(part, figure);
  if (percent === 0 || percent === 100) return percent ? "100%" : "";
  return percent < 0.05 ? "<0.1%" : `${Math.min(percent, 99.9).toFixed(1)}%`;
}

// The chart: an icicle, in data-flow order from left to right.

/** The children that have a share, with neighbours too thin to see gathered into one. */
function slices(part, pixelsPerUnit) {
  const result = [];
  let thin = [], size = 0;
  const gather = () => {
    if (thin.length === 1) result.push(thin[0]);
    if (thin.length > 1) {
      const amounts = DATA.figures.map((_, figure) => thin.reduce((sum, each) => sum + amount(each, figure), 0));
      const label = `${thin[0].label} … ${thin.at(-1).label}`;
      const unknown = [...new Set(thin.flatMap((each) => each.unknown))];
      result.push({ label, name: label, parent: part, amounts, unknown, children: thin, gathered: true });
    }
    thin = [];
    size = 0;
  };
  for (const child of part.children) {
    const pixels = amount(child, state.metric) * pixelsPerUnit;
    if (pixels >= THINNEST) {
      gather();
      result.push(child);
    } else if (pixels) {
      thin.push(child);
      if ((size += pixels) >= 25 * THINNEST) gather();
    }
  }
  gather();
  return result;
}

const costly = (part) => part.children.filter((child) => amount(child, state.metric));
const divides = (part) => costly(part).length > 1 || costly(part).some((child) => child.children.length);

function describe(part) {
  const figures = DATA.figures.flatMap(({ heading }, figure) =>
    amountText(part, figure) ? `${heading} ${amountText(part, figure)}` : []);
  return [part.name || DATA.title, part.op, part.shape, ...figures].filter(Boolean).join(" · ");
}

function block(part, left, width, level, pixels) {
  const caption = `${amountText(part, state.metric)} · ${shareText(part, state.metric)}`;
  const tell = () => (byId("readout").textContent = describe(part));
  const style = `left:${100 * left}%;width:${100 * width}%;top:${level * LEVEL_HEIGHT}px;` +
    `--hue:${Math.round(265 - 240 * (left + width / 2))}`;
  const texts = [make("b", {}, part.label), make("span", {}, pixels < 100 ? shareText(part, state.metric) : caption)];
  return make("button", {
    class: part.gathered ? "rest" : undefined, style, title: `${part.name}\n${caption}`,
    onmouseenter: tell, onfocus: tell, onclick: () => zoomTo(divides(part) ? part : part.parent),
  }, ...(pixels < 44 ? [] : texts));
}

function drawChart() {
  const chart = byId("chart"), total = amount(state.zoom, state.metric), pixels = chart.clientWidth || 1000;
  const blocks = [];
  let levels = 1;
  const place = (parent, left, level) => {
    levels = Math.max(levels, level + 1);
    for (const part of slices(parent, pixels / total)) {
      const width = amount(part, state.metric) / total;
      blocks.push(block(part, left, width, level, width * pixels));
      const hasRoom = level + 1 < LEVELS && width * pixels >= THINNEST;
      if (hasRoom && !part.gathered && divides(part)) place(part, left, level + 1);
      left += width;
    }
  };
  if (total) place(state.zoom, 0, 0);
  chart.style.height = `${levels * LEVEL_HEIGHT}px`;
  chart.replaceChildren(...blocks);
  const trail = [];
  for (let part = state.zoom; part; part = part.parent) {
    trail.unshift(make("button", { onclick: () => zoomTo(part) }, part.label || DATA.title));
  }
  byId("trail").replaceChildren(...trail);
  byId("readout").textContent = total ? "Width is share. Click a block to zoom in, and the path above to zoom out."
    : `No ${DATA.figures[state.metric].heading} are counted here.`;
  byId("metrics").querySelectorAll("button").forEach((button, figure) =>
    button.setAttribute("aria-pressed", figure === state.metric));
}

function zoomTo(part) {
  state.zoom = part;
  for (let each = part; each; each = each.parent) each.open = true;
  drawChart();
  drawTable();
}

// The table.

const textColumn = (heading, key) => ({
  heading, key: (part) => part[key], cell: (part) => make("td", { class: "muted", title: part[key] }, part[key]),
});
const figureColumn = ({ heading }, figure) => ({
  heading, numeric: true, key: (part) => amount(part, figure),
  cell: (part) => make("td", {
    class: `number gauge${part.unknown.includes(figure) ? " warn" : ""}`, style: `--share:${share(part, figure)}`,
    title: part.reason ?? amount(part, figure).toLocaleString("en"),
  }, amountText(part, figure), make("small", {}, shareText(part, figure))),
});
const statColumn = (heading, index) => ({
  heading, numeric: true, key: (part) => part.stats?.[index] ?? -Number.MAX_VALUE,
  cell: ({ stats }) => {
    const value = stats?.[index] ?? "", isCount = index >= 4;
    const text = value === "" || isCount ? value || "" : Number(value.toPrecision(3));
    return make("td", { class: `number${isCount ? " bad" : ""}` }, text);
  },
});
const described = [
  { heading: "layer", key: (part) => part.name },
  textColumn("op", "op"),
  textColumn("output", "shape"),
];
const costColumns = [
  ...described, ...(DATA.hasFields ? [textColumn("field / stride", "field")] : []), ...DATA.figures.map(figureColumn),
];
const valueColumns = [...described, ...STATS.map(statColumn)];
let columns;
const collator = new Intl.Collator("en", { numeric: true });

function sorted(parts) {
  if (!state.sort) return parts;
  const { key, numeric } = state.sort;
  return [...parts].sort((a, b) => state.direction * (numeric ? key(b) - key(a) : collator.compare(key(a), key(b))));
}

/** Each click moves on: the natural order of the column, the reverse, then the order of the data flow. */
function sortBy(column) {
  const again = state.sort === column;
  state.sort = again && state.direction < 0 ? null : column;
  state.direction = again ? -state.direction : 1;
  drawTable();
}

function row(part, depth, isMatch) {
  const toggle = () => {
    part.open = !part.open;
    drawTable();
    part.handle.focus({ preventScroll: true });
  };
  part.handle = part.children.length && !isMatch
    ? make("button", { "aria-expanded": part.open, onclick: toggle }, part.label)
    : make("span", {}, isMatch ? part.name : part.label);
  const name = make("td", { style: `--depth:${depth}`, title: part.name }, part.handle);
  return make("tr", {}, name, ...columns.slice(1).map((column) => column.cell(part)));
}

function rowsOf(parts, owner, depth, isMatch) {
  const rows = sorted(parts).slice(0, owner.shown).flatMap((part) =>
    [row(part, depth, isMatch), ...(part.open && !isMatch ? rowsOf(part.children, part, depth + 1) : [])]);
  if (parts.length > owner.shown) {
    const more = () => {
      owner.shown *= 2;
      drawTable();
    };
    const left = (parts.length - owner.shown).toLocaleString("en");
    const button = make("button", { class: "more", onclick: more }, `${left} more`);
    rows.push(make("tr", {}, make("td", { colspan: columns.length, style: `--depth:${depth}` }, button)));
  }
  return rows;
}

/** Every word must be in the name or the op. Dots and slashes count as the same, as in `layer1.0.conv1`. */
function matches(query) {
  const normal = (text) => text.toLowerCase().replaceAll(".", "/");
  const words = normal(query).split(/\s+/), found = [];
  const visit = (part) => {
    part.haystack ??= normal(`${part.name} ${part.children.length ? "" : part.op}`);
    if (words.every((word) => part.haystack.includes(word))) found.push(part);
    part.children.forEach(visit);
  };
  whole.children.forEach(visit);
  return found;
}

function drawTable() {
  const query = byId("search").value.trim(), table = byId("layers");
  const found = query ? matches(query) : null;
  byId("found").textContent = found ? `${found.length.toLocaleString("en")} found` : "";
  const rows = found ? rowsOf(found, state, 0, true) : rowsOf(state.root.children, state.root, 0);
  table.tBodies[0].replaceChildren(...rows);
  table.querySelectorAll("th").forEach((heading, index) => {
    const column = columns[index], descending = Boolean(column.numeric) === state.direction > 0;
    if (state.sort === column) heading.setAttribute("aria-sort", descending ? "descending" : "ascending");
    else heading.removeAttribute("aria-sort");
  });
}

function chooseColumns() {
  columns = byId("values").checked ? valueColumns : costColumns;
  state.sort = null;
  byId("layers").tHead.replaceChildren(make("tr", {}, ...columns.map((column) => {
    const button = make("button", { onclick: () => sortBy(column) }, column.heading);
    return make("th", { class: column.numeric ? "number" : undefined }, button);
  })));
  drawTable();
}

/** The table starts with the costliest scopes open, for about a screen of rows. */
function openCostliest(root) {
  const weight = (part) => Math.max(share(part, 0), share(part, state.metric));
  const waiting = [...root.children];
  for (let room = 36 - waiting.length; room > 0 && waiting.length; ) {
    const part = waiting.sort((a, b) => weight(a) - weight(b)).pop();
    if (part.op || weight(part) < 0.1 || part.children.length > room) continue;
    part.open = true;
    room -= part.children.length;
    waiting.push(...part.children);
  }
}

new Set([whole, folded]).forEach(openCostliest);
byId("metrics").append(...DATA.figures.map(({ heading }, figure) =>
  make("button", { onclick: () => { state.metric = figure; drawChart(); } }, heading)));
byId("showing").hidden = !DATA.hasValues;
byId("values").checked = DATA.hasValues;
byId("values").onchange = chooseColumns;
byId("fold").checked = state.root === folded;
byId("folding").hidden = folded === whole;
byId("fold").onchange = ({ target }) => zoomTo((state.root = target.checked ? folded : whole));
byId("search").oninput = () => {
  state.shown = PAGE;
  drawTable();
};
addEventListener("resize", drawChart);
drawChart();
chooseColumns();
