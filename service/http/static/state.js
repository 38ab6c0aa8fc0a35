// What the page shows, besides the user's work.

export const state = {
  model: null, // The reply of GET /model.
  needsKey: false,
  tab: "results",
  order: "class", // Or "doubt".
  expanded: new Map(), // How many more photos than usual each gallery shows.
  dialog: null, // A view to show over the page.
  notice: null,
  draw: () => {},
};

let waiting = false;

export function redraw(changes = {}) {
  Object.assign(state, changes);
  if (waiting) return;
  waiting = true;
  queueMicrotask(() => {
    waiting = false;
    state.draw();
  });
}

// `action` is a button beside the message: { label, run }.
export function notify(message, action = null) {
  const notice = { message, action };
  redraw({ notice });
  setTimeout(() => state.notice === notice && redraw({ notice: null }), 15000);
}

export const complain = (message, action = null) => redraw({ notice: { message, action, isError: true } });

// An event handler whose failure is shown to the user.
export const guarded = (handler) => async (event) => {
  try {
    await handler(event);
  } catch (error) {
    complain(error.message);
  }
};

export const counted = (count, one, many = `${one}s`) => `${count.toLocaleString("en")} ${count === 1 ? one : many}`;
