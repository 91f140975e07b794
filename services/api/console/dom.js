// Builds the page. Strings only ever become text nodes, so no value can become markup.

export const byId = (id) => document.getElementById(id);

/** `tag` may carry classes, as in "td.number". A plain object among `children` holds properties. */
export function element(tag, ...children) {
  const [name, ...classes] = tag.split(".");
  const node = document.createElement(name);
  node.classList.add(...classes);
  for (const child of children.flat()) {
    if (child?.constructor === Object) {
      const { style, ...properties } = child;
      Object.assign(node, properties);
      Object.assign(node.style, style);
    } else if (child !== null && child !== undefined && child !== false) {
      node.append(child);
    }
  }
  return node;
}

export function table(headings, rows) {
  return element("table", element("thead", element("tr", headings)), element("tbody", rows));
}

export const note = (text) => element("p.note", text);

export const percent = (share) => `${(100 * Math.min(1, Math.max(0, share))).toFixed(3)}%`;

const drawn = new WeakMap();

/** Redraws only if `data` has changed, so that polling disturbs no selection, focus or tooltip. */
export function redraw(node, data, draw) {
  const state = JSON.stringify(data);
  if (drawn.get(node) !== state) {
    drawn.set(node, state);
    node.replaceChildren(...[draw()].flat());
  }
}

/** Shows an error in `node`, or hides it. */
export function report(node, error) {
  node.hidden = !error;
  node.textContent = error?.message ?? "";
}
