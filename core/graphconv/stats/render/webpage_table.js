// The tables of layers and of op types, and the controls.
const STATS = ["mean", "std", "min", "max", "NaN", "Inf"];
const FIRST_COUNT = 4; // the statistics from here on are counts
const collator = new Intl.Collator("en", { numeric: true });

const textColumn = (heading, key) => ({
  heading, secondary: true, key: (part) => part[key],
  cell: (part) => make("td", { class: "muted secondary", title: part[key] }, part[key]),
});
const figureColumn = ({ heading }, figure) => ({
  heading, numeric: true, key: (part) => amount(part, figure),
  cell: (part) => make("td", {
    class: `number gauge${part.unknown.includes(figure) ? " warn" : ""}`, style: `--share:${share(part, figure)}`,
    title: part.reason ?? amount(part, figure).toLocaleString("en"),
  }, amountText(part, figure), make("small", {}, shareText(part, figure))),
});
const rateColumn = (heading, index, work) => ({
  heading, numeric: true, key: (part) => work(part) / (amount(part, DATA.figures.length - 1) || Infinity),
  cell: (part) => make("td", { class: "number" }, part.rates[index] ?? ""),
});
const statColumn = (heading, index) => ({
  heading, numeric: true, key: (part) => part.stats?.[index] ?? -Number.MAX_VALUE,
  cell: ({ stats }) => {
    const value = stats?.[index] ?? "";
    if (index >= FIRST_COUNT) return make("td", { class: "number bad" }, value || "");
    return make("td", { class: "number" }, value === "" ? "" : Number(value.toPrecision(3)));
  },
});

const figureColumns = DATA.figures.map(figureColumn);
const rateColumns = !DATA.hasTimes ? [] : [
  rateColumn("FLOP/s", 0, (part) => amount(part, FLOPS)),
  rateColumn("bytes/s", 1, (part) => amount(part, ACTIVATION_BYTES) + amount(part, BYTES_READ)),
];
const nameColumn = (heading) => ({ heading, key: (part) => part.name });
const described = [nameColumn("layer"), textColumn("op", "op"), textColumn("output", "shape")];
const fieldColumns = DATA.hasFields ? [textColumn("field / stride", "field")] : [];
const costColumns = [...described, ...fieldColumns, ...figureColumns, ...rateColumns];
const valueColumns = [...described, ...STATS.map(statColumn)];
const countColumn = {
  heading: "count", numeric: true, key: (part) => part.count,
  cell: (part) => make("td", { class: "number" }, part.count.toLocaleString("en")),
};

/** A table whose headings sort it. Each click moves on: a column's natural order, the reverse, then no order. */
class SortedTable {
  constructor(element, redraw) {
    Object.assign(this, { element, redraw, columns: [], sort: null, direction: 1 });
  }

  setColumns(columns) {
    if (columns === this.columns) return;
    this.columns = columns;
    if (!columns.includes(this.sort)) this.sort = null;
    this.element.tHead.replaceChildren(make("tr", {}, ...columns.map((column) => {
      const kind = column.numeric ? "number" : column.secondary && "secondary";
      const button = make("button", { onclick: () => this.sortBy(column) }, column.heading);
      return make("th", { class: kind }, button);
    })));
  }

  sortBy(column) {
    const again = this.sort === column;
    this.sort = again && this.direction < 0 ? null : column;
    this.direction = again ? -this.direction : 1;
    this.redraw();
  }

  sorted(parts) {
    if (!this.sort) return parts;
    const { key, numeric } = this.sort;
    const natural = (a, b) => (numeric ? key(b) - key(a) : collator.compare(key(a), key(b)));
    return [...parts].sort((a, b) => this.direction * natural(a, b));
  }

  cells(part) {
    return this.columns.slice(1).map((column) => column.cell(part));
  }

  show(rows) {
    this.element.tBodies[0].replaceChildren(...rows);
    this.element.querySelectorAll("th").forEach((heading, index) => {
      const column = this.columns[index];
      const descending = column.numeric ? this.direction > 0 : this.direction < 0;
      if (this.sort === column) heading.setAttribute("aria-sort", descending ? "descending" : "ascending");
      else heading.removeAttribute("aria-sort");
    });
  }
}

const layers = new SortedTable(byId("layers"), drawTable);
const opTypes = new SortedTable(byId("ops"), drawOpTypes);
const opParts = DATA.ops.map((packed) => unpack(packed));

function drawOpTypes() {
  opTypes.show(opTypes.sorted(opParts).map((part) =>
    make("tr", {}, make("td", {}, make("span", {}, part.label)), ...opTypes.cells(part))));
}

/** A node, or a scope that is one layer. */
const isLayer = (part) => Boolean(part.op) || !part.children.length;
const nodesOf = (part) => (part.facts ? [part] : part.children.flatMap(nodesOf));

/** The row under a selected layer: the inputs, weights, attributes and outputs of each op in it. */
function detailsRow(part) {
  const nodes = nodesOf(part), ops = nodes.filter((node) => node.inputs.length);
  const lists = (ops.length ? ops : nodes).map((node) => {
    const groups = new Map([["op", [node.op]], ["inputs", node.inputs]]);
    for (const [heading, text] of node.facts) groups.set(heading, [...(groups.get(heading) ?? []), text]);
    if (node.reason) groups.set("uncounted", [node.reason]);
    const filled = [...groups].filter(([, texts]) => texts.length);
    return make("dl", {}, ...filled.flatMap(([heading, texts]) =>
      [make("dt", {}, heading), make("dd", {}, ...texts.map((text) => make("code", {}, text)))]));
  });
  if (part.count > 1) lists.push(make("p", { class: "muted" }, `This is the last of the ${part.count}.`));
  return make("tr", { class: "details" }, make("td", { colspan: layers.columns.length }, make("div", {}, ...lists)));
}

function rowsOfPart(part, depth, isListed) {
  const opens = !isLayer(part) && !isListed;
  const click = () => {
    if (opens) part.open = !part.open;
    else state.selected = state.selected === part ? null : part;
    drawTable();
    part.handle.focus({ preventScroll: true });
  };
  const label = isListed ? part.name : part.label;
  if (opens) part.handle = make("button", { "aria-expanded": part.open }, label);
  else part.handle = make(isLayer(part) ? "button" : "span", {}, label);
  const name = make("td", { style: `--depth:${depth}`, title: part.name, "data-note": sumNote(part) || undefined });
  name.append(part.handle);
  const isSelected = state.selected === part;
  const attributes = { class: isSelected ? "selected" : undefined, onclick: opens || isLayer(part) ? click : null };
  const rows = [make("tr", attributes, name, ...layers.cells(part))];
  if (isSelected) rows.push(detailsRow(part));
  if (opens && part.open) rows.push(...rowsOf(part.children, part, depth + 1));
  return rows;
}

/** The rows of `parts`, as many as `owner` shows. Listed parts have their full names, and do not open. */
function rowsOf(parts, owner, depth, isListed) {
  const rows = layers.sorted(parts).slice(0, owner.shown).flatMap((part) => rowsOfPart(part, depth, isListed));
  if (parts.length > owner.shown) {
    const more = () => {
      owner.shown *= 2;
      drawTable();
    };
    const left = (parts.length - owner.shown).toLocaleString("en");
    const button = make("button", { class: "more", onclick: more }, `${left} more`);
    rows.push(make("tr", {}, make("td", { colspan: layers.columns.length, style: `--depth:${depth}` }, button)));
  }
  return rows;
}

const descendants = (part) => part.children.flatMap((child) => [child, ...descendants(child)]);
const layersIn = (part) => part.children.flatMap((child) => (isLayer(child) ? [child] : layersIn(child)));

/** Every word must be in the name or the op. Dots and slashes count as the same, as in `layer1.0.conv1`. */
function matching(parts, query, isFlat) {
  const normal = (text) => text.toLowerCase().replaceAll(".", "/");
  const words = normal(query).split(/\s+/);
  return parts.filter((part) => {
    const text = normal(isFlat || !part.children.length ? `${part.name} ${part.op}` : part.name);
    return words.every((word) => text.includes(word));
  });
}

function drawTable() {
  const query = byId("search").value.trim(), isFlat = byId("flat").checked;
  layers.setColumns(byId("values").checked ? valueColumns : costColumns);
  let listed = null;
  if (isFlat) listed = layersIn(whole).filter((part) => part.amounts.length || part.unknown.length);
  if (query) listed = matching(listed ?? descendants(whole), query, isFlat);
  byId("found").textContent = query ? `${listed.length.toLocaleString("en")} found` : "";
  const hasSums = !listed && state.root !== whole;
  byId("hint").textContent = "Click a layer for its inputs, weights and attributes."
    + (hasSums ? " The figures at and under ×N are sums over all N blocks." : "");
  layers.show(listed ? rowsOf(listed, state, 0, true) : rowsOf(state.root.children, state.root, 0));
}

/** Leads from a block of the chart to its row. */
function showRow(part) {
  while (part.parent.op || part.gathered) part = part.gathered ? part.children[0] : part.parent;
  byId("search").value = "";
  byId("flat").checked = false;
  for (let each = part; each.parent; each = each.parent) {
    const parent = each.parent;
    parent.open = true;
    parent.shown = Math.max(parent.shown, layers.sorted(parent.children).indexOf(each) + 1);
  }
  state.selected = isLayer(part) ? part : null;
  part.open = true;
  drawTable();
  part.handle.focus({ preventScroll: true });
  part.handle.scrollIntoView({ block: "center" });
}

/** The table starts with the costliest scopes open, for about a screen of rows. */
function openCostliest(root) {
  const importance = (part) => Math.max(share(part, PARAMS), share(part, state.metric));
  const waiting = [...root.children];
  for (let room = 36 - waiting.length; room > 0 && waiting.length; ) {
    const part = waiting.sort((a, b) => importance(a) - importance(b)).pop();
    if (part.op || importance(part) < 0.1 || part.children.length > room) continue;
    part.open = true;
    room -= part.children.length;
    waiting.push(...part.children);
  }
}

/** Draws what the controls say. After Back, a browser may have put earlier values into them. */
function followControls() {
  const root = byId("fold").checked ? folded : whole;
  if (root !== state.root) state.root = state.zoom = root;
  drawChart();
  drawTable();
}

new Set([whole, folded]).forEach(openCostliest);
byId("metrics").append(...DATA.figures.map(({ heading }, figure) =>
  make("button", { onclick: () => { state.metric = figure; drawChart(); } }, heading)));
byId("showing").hidden = !DATA.hasValues;
byId("values").checked = DATA.hasValues;
byId("values").onchange = drawTable;
byId("fold").checked = state.root === folded;
byId("folding").hidden = folded === whole;
byId("fold").onchange = followControls;
byId("flat").onchange = ({ target }) => {
  layers.sort = target.checked && !byId("values").checked ? layers.sort ?? figureColumns[state.metric] : null;
  layers.direction = 1;
  state.shown = PAGE;
  drawTable();
};
byId("search").oninput = () => {
  state.shown = PAGE;
  drawTable();
};
addEventListener("resize", drawChart);
addEventListener("pageshow", followControls);
opTypes.setColumns([nameColumn("op"), countColumn, ...figureColumns, ...rateColumns]);
drawOpTypes();
followControls();
