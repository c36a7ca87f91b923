// Lighting up the graph. What each node would invalidate comes with it, from the API.

function mountGraph(svg) {
  const nodes = [...svg.querySelectorAll(".node")];
  const [reach, open] = ["reach", "open"].map((id) => document.getElementById(id));

  function light(chosen) {
    const lit = new Set(chosen?.dataset.invalidates.split(" "));
    svg.classList.toggle("lighting", Boolean(chosen));
    for (const node of nodes) {
      node.classList.toggle("lit", lit.has(node.dataset.place));
      node.setAttribute("aria-pressed", node === chosen);
    }
    lit.add(chosen?.dataset.place);
    for (const edge of svg.querySelectorAll(".edge")) {
      edge.classList.toggle("lit", lit.has(edge.dataset.source));
    }
    reach.textContent = chosen?.dataset.reach ?? "Nothing is chosen.";
    open.hidden = !chosen?.dataset.href;
    open.href = chosen?.dataset.href ?? "";
  }

  function toggle(node) {
    const chosen = node?.getAttribute("aria-pressed") === "false" ? node : undefined;
    remember({ lit: chosen?.id });
    light(chosen);
  }

  svg.onclick = ({ target }) => toggle(target.closest(".node"));
  svg.onkeydown = (event) => {
    if (!["Enter", " ", "Escape"].includes(event.key)) return;
    event.preventDefault();
    toggle(event.key === "Escape" ? undefined : event.target);
  };
  const linked = nodes.find((node) => node.id === here().parameters.get("lit"));
  light(linked);
  if (main.ariaBusy === "true") linked?.scrollIntoView({ block: "nearest", inline: "nearest" });
}
