// Draws the reply of POST /plot: real, hallucinated and unsorted photos in a plane.

import { answers } from "../asking.js";
import { h } from "../render.js";
import { colourOf, hint } from "./parts.js";

const [WIDTH, HEIGHT, MARGIN] = [640, 420, 16];

function scale(values, size) {
  const low = Math.min(...values);
  const span = Math.max(...values) - low;
  return (value) => (span ? MARGIN + ((value - low) / span) * (size - 2 * MARGIN) : size / 2);
}

export function plotView() {
  if (!answers.plot)
    return hint(answers.busy ? "Drawing…" : "No map yet", "The map shows up to 50 classes that you have taught.");
  const { classes, queries, heap } = answers.plot;
  const points = [...queries, ...classes.flatMap((each) => [...each.real, ...each.hallucinated])];
  const [across, down] = [WIDTH, HEIGHT].map((size, axis) =>
    scale(
      points.map((point) => point[axis]),
      size,
    ),
  );
  const dot = (role, [x, y], props, title) =>
    h(`circle.${role}`, { cx: across(x), cy: down(y), ...props }, h("title", null, title));
  const dots = (role, r) =>
    classes.map((each) => each[role].map((point) => dot(role, point, { r, fill: colourOf(each.label) }, each.label)));
  return [
    h(
      "svg",
      { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, role: "img", "aria-label": "Real and hallucinated features in a plane" },
      dots("hallucinated", 3),
      queries.map((point, row) => dot("query", point, { r: 3.5 }, heap[row].name)),
      dots("real", 7),
    ),
    h(
      "small",
      null,
      "Large dots are your examples, small dots are hallucinated ones, and rings are photos from the heap.",
    ),
  ];
}
