// The editor for one class: its name, photos, sentence and attributes.

import { element, find, fromTemplate, thumbnail } from "./dom.js";

export class ClassCard {
  #photos = new Set();
  #fields = new Map();
  #unshown; // Attributes that this model has no field for. They are sent back, so that saving never drops them.

  constructor(model, colour, { label = "", features = [], attributes = null, description = null } = {}) {
    this.colour = colour;
    this.#unshown = Object.entries(attributes ?? {}).filter(([name]) => !model.attribute_names.includes(name));
    this.node = fromTemplate("class-card");
    this.node.style.setProperty("--colour", colour);
    find(".label", this.node).value = label;
    Object.assign(find(".description", this.node), {
      value: description ?? "",
      hidden: !model.accepts.includes("description"),
    });
    Object.assign(find(".attributes", this.node), { open: !!attributes, hidden: !model.attribute_names.length });
    for (const name of model.attribute_names) {
      const known = Object.hasOwn(model.attribute_categories, name) && model.attribute_categories[name];
      const field = known ? element("select", {}, ...["", ...known].map((word) => new Option(word))) : element("input");
      field.value = attributes?.[name] ?? "";
      this.#fields.set(name, field);
      find(".fields", this.node).append(element("label", {}, name, field));
    }
    features.forEach((vector, number) => this.addPhoto({ vector, name: `saved photo ${number + 1}` }));
  }

  addPhoto(photo) {
    const thumb = thumbnail(photo, () => {
      this.#photos.delete(photo);
      thumb.remove();
    });
    this.#photos.add(photo);
    find(".photos", this.node).append(thumb);
  }

  get label() {
    return find(".label", this.node).value.trim();
  }

  // What is on the card, or null if it is blank.
  get contents() {
    const filled = [...this.#fields].map(([name, field]) => [name, field.value.trim()]).filter(([, value]) => value);
    filled.push(...this.#unshown);
    const description = find(".description", this.node).value.trim();
    if (!this.#photos.size && !filled.length && !description && !this.label) return null;
    const features = [...this.#photos].map((photo) => photo.vector);
    return { label: this.label, features, attributes: Object.fromEntries(filled), description };
  }

  // The class as a request gives it, or null for a card left blank.
  get evidence() {
    const contents = this.contents;
    if (contents && !contents.label) throw new Error("Give every class a name");
    return contents;
  }
}
