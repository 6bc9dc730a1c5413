// Building the page. Text only ever becomes a text node, so a title that holds markup is shown as it is.

export const byId = (id) => document.getElementById(id);

/** Make an element from "tag.class.class", its text or children, and any properties. */
export function el(spec, content = [], properties = {}) {
  const [tag, ...classes] = spec.split(".");
  const node = Object.assign(document.createElement(tag), properties);
  node.classList.add(...classes);
  if (Array.isArray(content)) node.append(...content.filter(Boolean));
  else node.textContent = content;
  return node;
}

/** Set custom properties for the style sheets. The page's policy forbids `style` attributes. */
export function styled(node, variables) {
  for (const [name, value] of Object.entries(variables)) node.style.setProperty(`--${name}`, value);
  return node;
}

/** Replace an element's children unless they are the same, so that a poll keeps selection and focus. */
export function show(id, ...children) {
  const [target, wanted] = [byId(id), children.filter(Boolean)];
  const same = (child, place) => child.isEqualNode(target.childNodes[place]);
  if (wanted.length === target.childNodes.length && wanted.every(same)) return;
  const focused = [...target.querySelectorAll("button")].indexOf(document.activeElement);
  target.replaceChildren(...wanted);
  target.querySelectorAll("button")[focused]?.focus({ preventScroll: true });
}

export const nothing = (text) => el("p.nothing", text);

export function table(headings, rows) {
  const cells = (tag, row) => el("tr", row.map((cell) => el(tag, [cell])));
  return el("table", [el("thead", [cells("th", headings)]), el("tbody", rows.map((row) => cells("td", row)))]);
}

export function onSubmit(form, handle) {
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    handle(Object.fromEntries(new FormData(form)));
  });
}
