// Showing the view that the link names, and keeping it up to date.

const POLL_MS = 1000;
const main = document.querySelector("main");
const project = document.title;
let shown = { view: null, html: null, redraw: () => {} };
let latest = 0;

function mount() {
  const find = (id) => document.getElementById(id);
  if (find("filter")) mountRuns(find("filter"));
  if (find("graph")) mountGraph(find("graph"));
  if (find("curves")) return mountCurves(find("curves"));
  return () => Promise.all([...main.querySelectorAll("[data-chart]")].map(drawSmallChart));
}

// What the reader was doing survives a new version of the same view.
function replaceView(html, isSameView) {
  const { id, value, selectionStart, selectionEnd } = document.activeElement;
  const link = document.activeElement.getAttribute("href");
  const ticked = [...main.querySelectorAll("table :checked")].map((box) => box.id);
  const scrollers = () => [document.documentElement, ...main.querySelectorAll(".scroll, .picker")];
  const places = scrollers().map((each) => [each.scrollLeft, each.scrollTop]);
  const hadFocus = main.contains(document.activeElement);
  main.querySelectorAll(".js-plotly-plot").forEach((chart) => Plotly.purge(chart));
  main.innerHTML = html;
  if (!isSameView) {
    scrollTo(0, 0);
    if (hadFocus) main.focus({ preventScroll: true });
    return;
  }
  scrollers().forEach((each, place) => each.scrollTo(...(places[place] ?? [0, 0])));
  main.querySelectorAll("table input").forEach((box) => (box.checked = ticked.includes(box.id)));
  if (!hadFocus) return;
  const twin = main.querySelector(id ? `#${CSS.escape(id)}` : `[href="${CSS.escape(link)}"]`);
  (twin ?? main).focus({ preventScroll: true });
  if (twin?.type === "search") Object.assign(twin, { value, selectionStart, selectionEnd });
}

function failure(error) {
  return element("div", { className: "notice", role: "alert" }, error.message).outerHTML;
}

async function show({ isUpdate = false } = {}) {
  const [ours, { view, parameters }] = [++latest, here()];
  if (!isUpdate) main.ariaBusy = true;
  for (const link of document.querySelectorAll("header nav a")) {
    link.ariaCurrent = link.hash === `#/${view}` ? "page" : null;
    if (link.ariaCurrent && !isUpdate) link.scrollIntoView({ block: "nearest", inline: "center" });
  }
  const html = await source.view(view, parameters).catch(failure);
  if (ours !== latest) return;
  if (html !== shown.html || main.ariaBusy === "true") {
    replaceView(html, view === shown.view && (isUpdate || view !== "record"));
    shown = { view, html, redraw: mount() };
    document.title = `${main.querySelector("h1")?.textContent ?? "Not shown"} · ${project}`;
  }
  await shown.redraw();
  if (ours === latest) main.ariaBusy = false;
}

async function follow() {
  const pulse = document.getElementById("pulse");
  const report = (word, text) => {
    if (pulse.dataset.word !== word) [pulse.dataset.word, pulse.textContent] = [word, text];
  };
  let known = await source.revision().catch(() => null); // First, so that no change is missed.
  await show();
  report("current", "Live");
  for (let pause = POLL_MS; ; ) {
    await new Promise((resume) => setTimeout(resume, pause));
    // `:is` passes over a selector that the browser does not know.
    const isInUse = main.querySelector(":is(select:open, .zoombox)") || main.ariaBusy === "true";
    if (document.hidden || isInUse) continue;
    const began = performance.now();
    try {
      const revision = await source.revision();
      if (revision !== known) await show({ isUpdate: true });
      known = revision;
      report("current", "Live");
    } catch {
      report("stale", "Disconnected");
    }
    pause = Math.max(POLL_MS, 4 * (performance.now() - began)); // Training needs the CPU more.
  }
}

function setTheme(theme) {
  document.documentElement.dataset.theme = theme;
  shown.redraw();
}

const systemIsDark = matchMedia("(prefers-color-scheme: dark)");
const usualTheme = () => localStorage.getItem("theme") ?? (systemIsDark.matches ? "dark" : "light");
systemIsDark.onchange = () => setTheme(usualTheme());
document.getElementById("theme").onclick = () => {
  const other = document.documentElement.dataset.theme === "dark" ? "light" : "dark";
  localStorage.setItem("theme", other);
  setTheme(other);
};
document.getElementById("skip").onclick = () => main.focus();
addEventListener("hashchange", () => show());
setTheme(usualTheme());
if (source.isLive) follow();
else show();
