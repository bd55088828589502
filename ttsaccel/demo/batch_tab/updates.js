// Each of these touches the page only if the value has changed, so as not to disturb a player or a selection.
function setText(node, text) {
  if (node.textContent !== text) node.textContent = text;
}

function setHtml(node, html) {
  if (node.shown !== html) node.innerHTML = html;
  node.shown = html;
}

function setUrl(node, attribute, url) {
  node.hidden = !url;
  if (!url) node.pause?.();
  else if (node.getAttribute(attribute) !== url) node.setAttribute(attribute, url);
}

function setOptions(select, options) {
  const shown = JSON.stringify(options);
  if (select.shown === shown) return;
  select.shown = shown;
  const chosen = select.value;
  select.replaceChildren(...options.map(([value, text]) => new Option(text, value)));
  select.selectedIndex = Math.max(0, options.findIndex(([value]) => String(value) === chosen));
}

function setChildren(parent, children) {
  for (const child of [...parent.children]) {
    if (!children.includes(child)) child.remove();
  }
  children.forEach((child, index) => {
    if (parent.children[index] !== child) parent.insertBefore(child, parent.children[index] ?? null);
  });
}

function setRefusal(node, error) {
  node.hidden = !error;
  node.textContent = error ?? "";
}
