// The page as a whole: its layout, its keys, and how it starts.

import { checkModel, useKey } from "./api.js";
import { answers, refresh } from "./asking.js";
import { resume } from "./drafts.js";
import { addFiles, job } from "./intake.js";
import { h, render } from "./render.js";
import { complain, guarded, redraw, state } from "./state.js";
import { classesView } from "./views/classes.js";
import { progress, title, toolbar } from "./views/header.js";
import { isTyping, nextView, onNextKey } from "./views/labelling.js";
import { button, notice, takingFiles } from "./views/parts.js";
import { plotView } from "./views/plot.js";
import { heapView, resultsView } from "./views/results.js";
import { scoreView } from "./views/score.js";
import { undo, work } from "./work.js";

const TABS = {
  results: ["Results", resultsView],
  next: ["Label next", nextView],
  score: ["Score", scoreView],
  plot: ["Map", plotView],
};

function show(tab) {
  redraw({ tab });
  refresh();
}

function sortingView() {
  const tab = ([name, [label]]) =>
    button(label, () => show(name), { role: "tab", "aria-selected": String(state.tab === name) });
  const problem =
    answers.problem &&
    h(
      "div.row.problem",
      { role: "alert" },
      h("p.grow", null, answers.problem),
      button("Try again", () => show(state.tab)),
    );
  return h(
    "section.sorting",
    { "aria-label": "Heap", ...takingFiles(addFiles) },
    h("h2", null, h("span.step", null, 2), "Sort, check and correct"),
    heapView(),
    h(
      "div.card",
      null,
      h("div.tabs", { role: "tablist" }, Object.entries(TABS).map(tab)),
      problem,
      h(
        "div.panel",
        {
          role: "tabpanel",
          tabindex: -1,
          "aria-label": TABS[state.tab][0],
          "aria-busy": String(answers.busy),
          "data-outdated": !!problem,
        },
        TABS[state.tab][1](),
      ),
    ),
  );
}

function keyForm() {
  const onsubmit = guarded(async (event) => {
    event.preventDefault();
    useKey(event.target.elements.key.value.trim());
    await start().catch((error) =>
      Promise.reject(error.status === 401 ? new Error("That is not this service's key.") : error),
    );
  });
  const field = h("input.grow", {
    name: "key",
    type: "password",
    "aria-label": "API key",
    placeholder: "API key",
    autocomplete: "off",
    mounted: (node) => node.focus(),
  });
  return h(
    "form.card.key",
    { onsubmit },
    h("p", null, "This service needs its API key."),
    h("div.row", null, field, h("button.primary", null, "Unlock")),
  );
}

state.draw = () => {
  const header = h("header", null, h("div.row.spread", null, title(), work && toolbar()), progress());
  const main = work && h("main", null, classesView(), sortingView());
  render(
    document.body,
    h("body", null, header, state.needsKey && keyForm(), main, state.dialog ? state.dialog() : notice()).children,
  );
};

async function start() {
  await checkModel();
  redraw({ notice: null });
  await (work ? refresh() : resume());
}

document.onkeydown = (event) => {
  if (!work || isTyping(event)) return;
  if ((event.ctrlKey || event.metaKey) && event.key === "z") undo();
  else if (state.tab === "next" && !event.target.closest("dialog")) onNextKey(event);
};
document.body.onpaste = (event) => work && takingFiles(addFiles).onpaste(event);
// A photo that is dropped beside the cards would otherwise replace the page.
window.ondragover = window.ondrop = (event) => event.preventDefault();
window.addEventListener("beforeunload", (event) => job && event.preventDefault());

const begin = () =>
  start().catch((error) => error.status === 401 || complain(error.message, { label: "Try again", run: begin }));
redraw();
begin();
