// The address after `#` holds all of a view's state, so that any view can be passed on.
// These files are joined into one module, in the order that rendering.py lists them.

function here() {
  const [, view, query] = location.hash.match(/^#?\/?(\w*)\??(.*)$/s);
  return { view: view || "status", parameters: new URLSearchParams(query) };
}

function linkTo(view, parameters) {
  return `#/${view}${parameters.size ? "?" : ""}${parameters}`;
}

function changed(changes) {
  const { view, parameters } = here();
  for (const [name, values] of Object.entries(changes)) {
    parameters.delete(name);
    for (const value of [values ?? []].flat()) parameters.append(name, value);
  }
  return linkTo(view, parameters);
}

// For what the page applies itself, with no new view and no entry in the history.
function remember(changes) {
  history.replaceState(null, "", changed(changes));
}

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}
