// Views are plain trees, and patch() makes the document match them with the fewest changes. A
// string is only ever set as text, so nothing that a server says can become markup.

const SVG_TAGS = new Set(["svg", "path", "line"]);
/** @type {WeakMap<Node, {key: string, props: Props}>} */
const shown = new WeakMap();

/**
 * `name` is a tag with its classes, such as "p.quiet". A `key` among the props tells which node a
 * child is, where siblings come and go.
 * @param {string} name @param {Props} [props] @param {Child[]} children @returns {View}
 */
export function h(name, props = {}, ...children) {
  const [tag, ...classes] = name.split(".");
  if (props.class) classes.push(String(props.class));
  return {tag, props: {...props, class: classes.join(" ") || undefined}, children};
}

/** Asks for the page to be drawn again, after a view has changed its own state. */
export function redraw() {
  dispatchEvent(new Event("redraw"));
}

export function hasSelection() {
  return getSelection()?.isCollapsed === false;
}

/** @param {Node} node */
function isSelected(node) {
  return hasSelection() && Boolean(getSelection()?.containsNode(node, true));
}

/** @param {Child} child @param {string} place @returns {[string, View | string][]} */
function keyed(child, place) {
  if (Array.isArray(child)) return child.flatMap((each, index) => keyed(each, `${place}.${index}`));
  if (!child) return [];
  return [[typeof child === "string" ? place : `${child.tag} ${child.props.key ?? place}`, child]];
}

/** @param {HTMLElement} element @param {Props} before @param {Props} after */
function setProps(element, before, after) {
  for (const name of Object.keys({...before, ...after})) {
    const value = after[name];
    if (name === "key" || value === before[name]) continue;
    if (name.startsWith("on")) {
      Object.assign(element, {[name]: value});
    } else if (name === "style") {
      // The agent's content security policy forbids the attribute, and allows this.
      element.style.cssText = String(value ?? "");
    } else if (name === "value") {
      if (element !== document.activeElement) Object.assign(element, {value});
    } else if (value === undefined || value === false) {
      element.removeAttribute(name);
    } else {
      element.setAttribute(name, String(value));
    }
  }
}

/** @param {View | string} view @returns {Node} */
function create(view) {
  if (typeof view === "string") return new Text(view);
  return SVG_TAGS.has(view.tag) ? document.createElementNS("http://www.w3.org/2000/svg", view.tag)
                                : document.createElement(view.tag);
}

/**
 * With `gently`, selected text is left as it is, and so is a row that has the focus.
 * @param {Node} parent @param {Child} children @param {boolean} gently
 */
export function patch(parent, children, gently) {
  const old = new Map([...parent.childNodes].map((node) => [shown.get(node)?.key ?? node, node]));
  const nodes = keyed(children, "").map(([key, view]) => {
    const node = old.get(key) ?? create(view);
    old.delete(key);
    if (typeof view !== "string") {
      setProps(/** @type {HTMLElement} */ (node), shown.get(node)?.props ?? {}, view.props);
      patch(node, view.children, gently);
    } else if (node.nodeValue !== view && !(gently && isSelected(node))) {
      node.nodeValue = view;
    }
    shown.set(node, {key, props: typeof view === "string" ? {} : view.props});
    return node;
  });
  const hasFocus = (/** @type {Node} */ node) => node.contains(document.activeElement);
  for (const node of old.values()) {
    if (!gently || !(isSelected(node) || (node.nodeName === "TR" && hasFocus(node)))) node.remove();
  }
  // A node that is moved loses its focus and selection, so the others move around it.
  let next = parent.firstChild;
  for (const node of nodes) {
    if (node === next || (node.parentNode && (hasFocus(node) || isSelected(node)))) {
      next = node.nextSibling;
    } else {
      parent.insertBefore(node, next);
    }
  }
}
