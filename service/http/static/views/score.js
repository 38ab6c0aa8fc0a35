// How good the classifier is: its examples' cross-validated score, the confusions, and the photos behind them.

import { answers } from "../asking.js";
import { h } from "../render.js";
import { counted, redraw } from "../state.js";
import { classOf } from "../work.js";
import { showPhoto } from "./labelling.js";
import { button, colourOf, gallery, hint, picture, swatch } from "./parts.js";

const LARGEST_MATRIX = 25;

let cell = null; // The true and the given label of the confusion whose photos are shown.

export function scoreView() {
  const { score } = answers;
  if (!score)
    return answers.busy
      ? hint("Scoring…")
      : hint(
          "No score yet",
          "Give at least two classes two photos each. Each example is then tested on a classifier that was taught the others.",
        );
  const [low, high] = score.interval.map(Math.round);
  const inCell = score.mistakes.filter(({ label, predicted }) => label === cell?.[0] && predicted === cell[1]);
  return [
    h(
      "div.headline",
      null,
      h("strong", null, `${Math.round(score.accuracy)}%`),
      h(
        "p",
        null,
        `of your ${counted(score.photos, "example")} are answered rightly when held out. On more such photos, expect ${low}% to ${high}%. `,
        score.curve?.verdict,
      ),
    ),
    h("small", null, score.notes.join(" ")),
    h("h3", null, "Confusions"),
    table(score),
    findings("Labels that are probably wrong", score.suspect_labels),
    inCell.length ? findings(`${cell[0]}, taken for ${cell[1]}`, inCell) : findings("Mistakes", score.mistakes),
  ];
}

// A row for each class. Its columns, numbered as the rows are, say what its photos were taken for.
function table({ classes, confusion: { labels, counts } }) {
  const columns = labels.length <= LARGEST_MATRIX ? labels : [];
  const count = (row, column) => {
    const [value, pair] = [counts[row][column], [labels[row], labels[column]]];
    const isShown = cell?.every((label, side) => label === pair[side]) ?? false;
    const show = () => {
      cell = isShown ? null : pair;
      redraw();
    };
    const props = { "aria-label": `${value} of ${pair[0]} taken for ${pair[1]}`, "aria-pressed": String(isShown) };
    const style = { "--share": `${value && 12 + (48 * value) / classes[row].photos}%` };
    return h(
      row === column ? "td.right" : "td.wrong",
      { style },
      value > 0 && (row === column ? value : button(value, show, props)),
    );
  };
  const head = h(
    "tr",
    null,
    h("th", null, "Class, and what it was taken for"),
    columns.map((label, at) => h("th", { title: label, scope: "col" }, at + 1)),
    h("th", null, "Right"),
  );
  const rows = classes.map(({ label, recall }, row) =>
    h(
      "tr",
      null,
      h("th", { scope: "row" }, h("small", null, row + 1), swatch(colourOf(label)), label),
      columns.map((_, column) => count(row, column)),
      h("td", null, recall === null ? "–" : `${Math.round(recall)}%`),
    ),
  );
  return h("div.scrolling", null, h("table", null, h("thead", null, head), h("tbody", null, rows)));
}

function findings(title, found) {
  const current = found.filter(({ photo }) => photo && classOf(photo));
  const tile = ({ photo, label, predicted }) => {
    const caption = h("span.caption", null, h("b", null, label), h("span", null, `→ ${predicted}`));
    const name = `${photo.name}, taught as ${label}, looks like ${predicted}`;
    return button([picture(photo), caption], () => showPhoto(photo), {
      key: photo.key,
      class: "tile",
      title: name,
      "aria-label": name,
    });
  };
  return (
    current.length > 0 &&
    h(
      "section.group",
      { "aria-label": title },
      h("h3", null, h("span", null, title), h("small", null, current.length)),
      gallery(title, current, 23, tile),
    )
  );
}
