// Views are functions from the state to a tree of `h` calls, and `render` makes the page match that tree.
// Users' text only ever becomes a text node or a property's value, never markup.

const SVG = "http://www.w3.org/2000/svg";

// `selector` is a tag with any classes, as "div.card". Children that are false, null or "" are left out.
// A `key` keeps an element, and so its focus, as a list changes. `mounted` is called once with a new element.
export function h(selector, props, ...children) {
  return { selector, props: props ?? {}, children: children.flat(Infinity).filter((child) => child || child === 0) };
}

export function render(parent, children) {
  const old = new Map([...parent.childNodes].map((node) => [node.identity, node]));
  const counts = new Map();
  const nodes = children.map((child) => {
    const kind = `${child.selector} ${child.props?.key}`;
    const identity = `${kind} ${counts.set(kind, (counts.get(kind) ?? 0) + 1).get(kind)}`;
    const node = old.get(identity) ?? Object.assign(create(child, parent), { identity });
    old.delete(identity);
    update(node, child);
    return node;
  });
  for (const node of old.values()) node.remove();
  let next = parent.firstChild;
  for (const node of nodes) {
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
  }
}

function create({ selector, props }, parent) {
  if (!selector) return new Text();
  const [tag, ...classes] = selector.split(".");
  const node = document.createElementNS(tag === "svg" ? SVG : parent.namespaceURI, tag);
  if (classes.length) node.classList.add(...classes);
  if (props.mounted) queueMicrotask(() => props.mounted(node));
  return node;
}

function update(node, child) {
  if (!child.selector) {
    if (node.data !== String(child)) node.data = child;
    return;
  }
  render(node, child.children);
  const { key, mounted, style = {}, ...props } = child.props;
  for (const [name, value] of Object.entries(style)) node.style.setProperty(name, value);
  for (const name of Object.keys({ ...node.given, ...props })) {
    const value = props[name] ?? null;
    if (name.startsWith("on") || name === "value" || name === "checked") {
      if (node[name] !== value) node[name] = value;
    } else if (value === null || value === false) node.removeAttribute(name);
    else if (value !== node.given?.[name]) node.setAttribute(name, value);
  }
  node.given = props;
}
