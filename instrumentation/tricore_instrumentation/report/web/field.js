// A field for a number that the view can also change.

import { html } from "dom.js";

/** `shown` gives the number to show, and is given the one that is there. `change` is given what was typed, or NaN. */
export function numberField(view, shown, change, attributes) {
  let isBeingTyped = false;
  const oninput = () => (isBeingTyped = true);
  const onchange = () => {
    isBeingTyped = false;
    change(input.valueAsNumber);
  };
  // Writing to a field drops its selection, so the next keys would be added to the old number.
  const update = () => {
    const value = shown(input.valueAsNumber);
    if (isBeingTyped || value === input.valueAsNumber) return;
    input.value = value;
    if (document.activeElement === input) input.select();
  };
  const onblur = () => {
    isBeingTyped = false;
    update();
  };
  const input = html("input", { type: "number", min: 0, oninput, onchange, onblur, ...attributes });
  view.onFrame(update);
  return input;
}

/** For the rank whose stack is shown. */
export function rankField(view, id) {
  const { byRank, ranks } = view.run;
  const change = (rank) => view.set({ track: byRank[rank]?.[0] ?? view.track });
  const input = numberField(view, () => view.track.rank, change, { id, class: "short", max: ranks - 1 });
  return html("label", {}, "rank", input);
}
