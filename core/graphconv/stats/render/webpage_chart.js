// The chart: an icicle, in data-flow order from left to right.
const LEVELS = 6, LEVEL_HEIGHT = 46, THINNEST = 4; // the last two are pixels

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
  return [part.name || DATA.title, sumNote(part), part.op, part.shape, ...figures].filter(Boolean).join(" · ");
}

function block(part, left, width, level, pixels) {
  const caption = `${amountText(part, state.metric)} · ${shareText(part, state.metric)}`;
  const tell = () => (byId("readout").textContent = describe(part));
  const style = `left:${100 * left}%;width:${100 * width}%;top:${level * LEVEL_HEIGHT}px;` +
    `--hue:${Math.round(265 - 240 * (left + width / 2))}`;
  const texts = [make("b", {}, part.label), make("span", {}, pixels < 100 ? shareText(part, state.metric) : caption)];
  return make("button", {
    class: part.gathered ? "rest" : undefined, style, title: `${part.name}\n${caption}`,
    onmouseenter: tell, onfocus: tell, onclick: () => (divides(part) ? zoomTo(part) : showRow(part)),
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
  byId("readout").textContent = total
    ? "Width is share. Click a block to zoom in or to see its layer, and the path above to zoom out."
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
