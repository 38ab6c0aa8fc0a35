// Draws the reply of POST /plot.

const MARGIN = 16;

function shape(tag, attributes, text = "") {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.textContent = text;
  return node;
}

function scale(values, size) {
  const low = Math.min(...values);
  const span = Math.max(...values) - low;
  return (value) => (span ? MARGIN + ((value - low) / span) * (size - 2 * MARGIN) : size / 2);
}

export function drawPlot(svg, { classes, queries }, colourOf) {
  const points = [...queries, ...classes.flatMap((each) => [...each.real, ...each.hallucinated])];
  const { width, height } = svg.viewBox.baseVal;
  const [across, down] = [width, height].map((size, axis) => scale(points.map((point) => point[axis]), size));
  const dot = ([x, y], attributes) => shape("circle", { cx: across(x), cy: down(y), ...attributes });

  svg.replaceChildren();
  for (const [role, r] of [["hallucinated", 3], ["real", 7]]) {
    for (const each of classes) {
      for (const point of each[role]) {
        svg.appendChild(dot(point, { r, class: role, fill: colourOf(each.label) })).append(shape("title", {}, each.label));
      }
    }
  }
  queries.forEach(([x, y], number) => {
    svg.append(dot([x, y], { r: 9, class: "query" }), shape("text", { x: across(x), y: down(y) }, number + 1));
  });
}
