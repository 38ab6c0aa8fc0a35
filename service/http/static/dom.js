// Small helpers. Users' text only ever enters the page as text nodes or property values.

export const find = (selector, within = document) => within.querySelector(selector);

export const fromTemplate = (id) => document.getElementById(id).content.firstElementChild.cloneNode(true);

export function element(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

export function thumbnail(photo, onRemove) {
  const button = element("button", { className: "thumb", title: `Remove ${photo.name}`, onclick: onRemove }, "saved");
  if (photo.url) {
    const image = element("img", { src: photo.url, alt: photo.name, onerror: () => button.replaceChildren("photo") });
    button.replaceChildren(image);
  }
  return button;
}

export function acceptFiles(card, onFiles) {
  const input = find("input[type=file]", card);
  input.onchange = () => {
    onFiles([...input.files]);
    input.value = "";
  };
  card.ondragover = (event) => {
    event.preventDefault();
    card.classList.add("over");
  };
  card.ondragleave = () => card.classList.remove("over");
  card.ondrop = (event) => {
    event.preventDefault();
    card.classList.remove("over");
    onFiles([...event.dataTransfer.files]);
  };
}
