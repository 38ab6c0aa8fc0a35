// Editing a class's attributes. A model may have hundreds, so people start from a similar class, search, or paste a row.

import { call } from "../api.js";
import { h } from "../render.js";
import { pastedAttributes } from "../sheets.js";
import { counted, guarded, redraw, state } from "../state.js";
import { changed, classNamed, labelOf, setAttributes, work } from "../work.js";
import { button, closeDialog, dialog, showDialog } from "./parts.js";

const MOST_SHOWN = 24;

const plain = (text) => text.toLowerCase().replace(/[\W_]+/g, " ");

export function showAttributes(target) {
  let search = "";

  const startFrom = guarded(async ({ target: { value } }) => {
    if (!value) return;
    const own = classNamed(value)?.attributes ?? {};
    const { attributes } = Object.keys(own).length
      ? { attributes: own }
      : await call("GET", `model/classes/${encodeURIComponent(value)}`);
    if (!attributes) throw new Error(`The model has no attributes for ${value}. Choose another class.`);
    setAttributes(target, { ...attributes }, `Copied the attributes of ${value}. Now change those that differ.`);
  });

  const onpaste = guarded((event) => {
    event.preventDefault();
    setAttributes(
      target,
      pastedAttributes(event.clipboardData.getData("text"), state.model.attribute_names),
      "Pasted the row.",
    );
  });

  function field(name) {
    const oninput = ({ target: { value } }) => {
      const entries = Object.entries({ ...target.attributes, [name]: value });
      target.attributes = Object.fromEntries(entries.filter(([, each]) => each !== ""));
      changed({ soon: true });
    };
    const value = String(new Map(Object.entries(target.attributes)).get(name) ?? "");
    const words = new Map(Object.entries(state.model.attribute_categories)).get(name);
    const options = words && [...new Set(["", ...words, value])].map((word) => h("option", null, word));
    return h(
      "label",
      { key: name },
      h("span", null, name),
      options ? h("select", { value, oninput }, options) : h("input", { value, oninput }),
    );
  }

  showDialog(() => {
    const columns = state.model.attribute_names;
    const matching = columns.filter((name) =>
      plain(search)
        .split(" ")
        .every((word) => plain(name).includes(word)),
    );
    const described = work.classes
      .filter((each) => each !== target && Object.keys(each.attributes).length)
      .map(labelOf);
    const similar = [...new Set([...described, ...state.model.base_classes])].map((label) =>
      h("option", { value: label }, label),
    );
    const onSearch = (event) => {
      search = event.target.value;
      redraw();
    };
    return dialog(
      `Attributes of ${target.label}`,
      {},
      h(
        "div.row",
        null,
        h(
          "select.grow",
          { "aria-label": "Start from a similar class", value: "", onchange: startFrom },
          h("option", { value: "" }, "Start from a similar class…"),
          similar,
        ),
        h("input.grow", { "aria-label": "Paste a row", placeholder: "Or paste a row from a sheet", onpaste }),
      ),
      columns.length > 8 &&
        h("input", {
          type: "search",
          "aria-label": "Search the attributes",
          placeholder: `Search ${counted(columns.length, "attribute")}`,
          oninput: onSearch,
        }),
      h("div.fields", null, matching.slice(0, MOST_SHOWN).map(field)),
      matching.length > MOST_SHOWN && h("small", null, `Search to find the other ${matching.length - MOST_SHOWN}.`),
      h(
        "div.row.spread",
        null,
        h("small", null, `${Object.keys(target.attributes).length} of ${columns.length} filled in`),
        h(
          "div.row",
          null,
          button("Clear", () => setAttributes(target, {}, "Cleared the attributes.")),
          button("Done", closeDialog, { class: "primary" }),
        ),
      ),
    );
  });
}
