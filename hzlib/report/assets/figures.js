// The frame round each Plotly figure: its theme and size, and saving it as SVG, PNG or CSV.

// Okabe and Ito's colours, which stay distinct for colour-blind readers.
const THEMES = {
  light: {
    paper: "#fff", ink: "#1d232b", faint: "#76818e", middle: "#e9e9e9", negative: "#2166ac", positive: "#b2182b",
    colours: ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000", "#8c8c8c"],
  },
  dark: {
    paper: "#14181d", ink: "#e4e8ed", faint: "#8894a2", middle: "#343b44", negative: "#5aa9f0", positive: "#f0705f",
    colours: ["#56b4e9", "#f07f2e", "#2fc79b", "#e08fbd", "#f0e442", "#3d8bd9", "#ffffff", "#a0a0a0"],
  },
};
const MOST_CURVES = THEMES.light.colours.length;
const PRINTED_SIZE = { width: 340, height: 290 }, SAVED_SIZE = { width: 720, height: 500 }, PNG_SCALE = 3;
// Plotly's default buttons include one that uploads the figure.
const PLOTLY_CONFIG = {
  modeBarButtons: [["zoom2d", "pan2d", "zoomIn2d", "zoomOut2d", "resetScale2d"]],
  showSendToCloud: false, displaylogo: false, showTips: false, typesetMath: false,
};

// Plotly reads tags in any text. So all text passes through `label`, where only a `markup` template's own
// tags stay tags.
class Markup {
  constructor(text) { this.text = text; }
}

function label(text) {
  if (text instanceof Markup) return text.text;
  // Saving decodes entities a second time, which a zero-width space prevents. XML has no control characters.
  return String(text ?? "").toWellFormed().replace(/&(?=#?\w)/g, "&\u200b").replace(/[\0-\x1f\ufffe\uffff]/g, " ")
    .replace(/[&<>]/g, (letter) => `&#${letter.charCodeAt(0)};`);
}

const markup = (parts, ...values) => new Markup(String.raw({ raw: parts }, ...values.map(label)));
const inUnits = (quantity, units) => (units ? markup`${quantity} (${units})` : quantity);
// Lines for a hover or a title, broken between words.
const lines = (texts, width = 48) => texts.filter(Boolean)
  .flatMap((text) => (text instanceof Markup ? [text] : text.match(new RegExp(`.{1,${width}}(?=\\s|$)|.{${width}}`, "gsu"))))
  .map(label).join("<br>");

const axisStyle = (title, theme) => ({
  title: { text: label(title), standoff: 6 }, automargin: true, showgrid: false, zeroline: false,
  showline: true, mirror: "ticks", ticks: "inside", linecolor: theme.ink, tickcolor: theme.ink,
  exponentformat: "power", minexponent: 4, ticklabelstandoff: 3,
});

// Signed values get blue for negative and red for positive, about zero.
function colourScale(values, theme) {
  const known = values.filter(Number.isFinite), limit = largest(known.map(Math.abs));
  const high = limit > 0 ? limit : 1;
  return { low: -high, high, colorscale: [[0, theme.negative], [0.5, theme.middle], [1, theme.positive]] };
}

const colourBar = (title) => ({
  title: { text: label(title), side: "right" }, thickness: 12, outlinewidth: 0, ticks: "outside", exponentformat: "power",
});

function styled(plot, theme, size) {
  const { traces, layout } = plot.draw(theme, size);
  return {
    data: traces,
    layout: {
      ...size, paper_bgcolor: theme.paper, plot_bgcolor: theme.paper, hovermode: "closest",
      font: { family: "Helvetica, Arial, sans-serif", size: 12, color: theme.ink },
      hoverlabel: { bgcolor: theme.paper, bordercolor: theme.faint, font: { color: theme.ink } },
      modebar: { bgcolor: theme.paper, color: theme.faint, activecolor: theme.ink },
      margin: { l: 10, r: 12, t: 26, b: 10 },
      legend: { orientation: "h", x: 0, yref: "container", y: 0, yanchor: "bottom", maxheight: 0.4, tracegroupgap: 0 },
      // A finger that drags should scroll the page.
      dragmode: matchMedia("(pointer: coarse)").matches ? false : "zoom",
      ...layout,
    },
  };
}

// The figure on white, with its title, and with the zoom and the curves that the reader chose.
async function image(plot, area, title, subject, format) {
  const size = { ...SAVED_SIZE, ...plot.savedSize }, { data: traces, layout } = styled(plot, THEMES.light, size);
  area.data?.forEach(({ visible }, k) => Object.assign(traces[k], { visible }));
  for (const name of ["xaxis", "yaxis"]) {
    if (area.layout?.[name].autorange === false) layout[name].range = area.layout[name].range;
  }
  const text = `<b>${label(title)}</b><br>${lines([subject], 64)}`;
  Object.assign(layout, {
    title: { text, font: { size: 15 }, yref: "container", y: 1, yanchor: "top", pad: { t: 26 } },
    font: { ...layout.font, size: 15 }, margin: { l: 20, r: 24, t: 24 + 20 * text.split("<br>").length, b: 20 },
    // Curves are named beside the frame. A lattice has its colour bar there.
    legend: layout.xaxis.visible === false ? layout.legend : { tracegroupgap: 0 },
  });
  const options = { format, ...size, scale: format === "png" ? PNG_SCALE : 1, imageDataOnly: true };
  await plotlyLoads;
  const content = await Plotly.toImage({ data: traces, layout, config: PLOTLY_CONFIG }, options);
  const bytes = format === "png" ? Uint8Array.from(atob(content), (letter) => letter.charCodeAt(0)) : content;
  return new Blob([bytes], { type: format === "png" ? "image/png" : "image/svg+xml" });
}

// As a script of its own with this hint, Plotly is compiled on another thread, while the tables already work.
let plotlyLoads = null;

async function loadPlotly() {
  if (document.readyState !== "complete") await new Promise((loaded) => addEventListener("load", loaded));
  const source = new Blob(["//# allFunctionsCalledOnLoad\n\n", document.getElementById("plotly").text], { type: "text/javascript;charset=utf-8" });
  return new Promise((load) => document.head.append(html("script", { src: URL.createObjectURL(source), load })));
}

// Figures are drawn one at a time, nearest to the window first, so that the page answers meanwhile.
const painters = new Map(), waiting = new Set();
let printing = false;

function paintNext() {
  const distance = (area) => Math.abs(area.getBoundingClientRect().top - innerHeight / 2);
  const [area] = [...waiting].sort((a, b) => distance(a) - distance(b));
  waiting.delete(area);
  if (waiting.size) setTimeout(paintNext);
  if (area.clientWidth && !printing) painters.get(area)?.();
}

function repaint(area) {
  if (!waiting.size) plotlyLoads.then(() => setTimeout(paintNext));
  waiting.add(area);
}

// This also tells when a figure enters or leaves the page.
const sizes = new ResizeObserver((entries) => {
  for (const { target: area } of entries) {
    if (area.isConnected) repaint(area);
    else {
      sizes.unobserve(area);
      painters.delete(area);
      if (area.data) Plotly.purge(area);
    }
  }
});

// A plot is {draw(theme, size) -> {traces, layout}, table() -> [header, ...rows], click(event, area), savedSize}.
// `views` is one plot, or a list of [name, () => plot] to choose from.
function figure(title, caption, views) {
  const area = html("div", { class: "plot", role: "group", "aria-label": title }), picked = html("p", { class: "links screen" });
  let plot = Array.isArray(views) ? views[0][1]() : views, revision = 1;

  function paint() {
    const theme = THEMES[printing ? "light" : document.documentElement.dataset.theme];
    const size = printing ? PRINTED_SIZE : { width: area.clientWidth, height: area.clientHeight };
    const { data: traces, layout } = styled(plot, theme, size), first = !area.data;
    Plotly.react(area, traces, { ...layout, uirevision: revision }, PLOTLY_CONFIG);
    if (first) area.on("plotly_click", (event) => show(picked, plot.click?.(event, area)));
  }

  async function download(format) {
    const subject = area.closest("[data-subject]")?.dataset.subject ?? "";
    const name = `${subject.slice(0, 60)} ${title}`.replace(/[^\p{L}\p{N}=.]+/gu, "-").replace(/^[-.=]+|-$/g, "");
    save(`${name}.${format}`, format === "csv" ? csv(plot.table()) : await image(plot, area, title, subject, format));
  }

  function choose(index) {
    [plot, revision] = [views[index][1](), revision + 1];
    repaint(area);
  }

  plotlyLoads ??= loadPlotly();
  painters.set(area, paint);
  sizes.observe(area);
  return html("figure", {},
    html("figcaption", {}, html("b", {}, title), html("small", {}, caption)),
    area,
    html("div", {},
      html("div", { class: "controls" },
        ["SVG", "PNG", "CSV"].map((format) =>
          html("button", { click: () => download(format.toLowerCase()), title: `Save as ${format}` }, format)),
        views.length > 1 && choice("Show", views.map(([name]) => name), 0, choose)),
      picked));
}

const figures = (subject, ...members) => html("div", { class: "figures", "data-subject": subject }, members);
const repaintAll = () => [...painters.keys()].filter((area) => area.isConnected).forEach(repaint);

// The browser takes its picture as soon as this returns, so nothing may wait.
function paintForPaper(begins) {
  printing = begins;
  if (begins && window.Plotly) painters.forEach((paint, area) => area.isConnected && paint());
  else repaintAll();
}
