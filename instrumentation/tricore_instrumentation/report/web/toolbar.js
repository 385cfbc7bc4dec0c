// The controls of the zoom, an overview of the whole run, and the time axis. They stay on screen.

import { Cover, painted } from "cover.js";
import { button, html, note } from "dom.js";
import { numberField } from "field.js";
import { capital, duration, moment, seconds } from "format.js";
import { interact } from "gestures.js";
import { inkNumbers } from "inks.js";
import { writeOn } from "stack.js";
import { LEFT, Strip, write } from "strip.js";
import { colour } from "theme.js";

const [OVERVIEW, AXIS, BRACKET] = [20, 20, 16];

function overview(run, view) {
  const strip = new Strip({ from: 0, to: run.length }, "The whole run, with the stretch that is in view");
  const mains = run.tracks.filter((track) => track.isMain);
  let cover;
  interact(strip, view, { click: (x) => view.pan(strip.time(x) - (view.from + view.to) / 2) });
  view.onFrame(() => {
    const pen = strip.begin(OVERVIEW);
    if (cover?.stride !== strip.width + 2) {
      const inks = inkNumbers(run);
      cover = new Cover(strip);
      for (const track of mains) cover.addTrack(run, track, inks, 1 / mains.length);
    }
    painted(strip, (pixels) => cover.paint(pixels, 0, OVERVIEW));
    strip.label("whole run", OVERVIEW / 2);
    const [left, width] = strip.box(view.from, view.to);
    Object.assign(pen, { fillStyle: colour("card"), strokeStyle: colour("text"), globalAlpha: 0.62, lineWidth: 1.5 });
    pen.fillRect(LEFT, 0, left - LEFT, OVERVIEW);
    pen.fillRect(left + width, 0, strip.width, OVERVIEW);
    pen.globalAlpha = 1;
    if (view.length < run.length) pen.strokeRect(left, 0.75, Math.max(width, 1), OVERVIEW - 1.5);
  });
  return strip.element;
}

/** A band over the axis for the part of the run that is judged. It is pale if other time lies within it. */
function judged({ window }, view) {
  const strip = new Strip(view, `The part that is judged: ${window.name}`);
  const { from, to } = window.stretch;
  const hasGaps = window.seconds * 1e9 < 0.98 * (to - from);
  const words = `${window.name}, ${seconds(window.seconds)}${hasGaps ? " with gaps" : ""}`;
  const isOn = (x) => x >= LEFT && from <= strip.time(x) && strip.time(x) <= to;
  const [start, end] = [from, to].map((time) => moment(time, (to - from) / 100, to));
  interact(strip, view, {
    describe: (x) => isOn(x) && [capital(words), `Between ${start} and ${end}. Click to zoom to it.`],
    click: (x) => isOn(x) && view.go(window.stretch),
  });
  view.onFrame(() => {
    const [pen, ink] = [strip.begin(BRACKET), hasGaps ? "own-line" : "accent"];
    strip.label("judged", BRACKET / 2);
    strip.clip();
    const [left, width] = strip.box(from, to);
    pen.fillStyle = colour(ink);
    pen.fillRect(left, 0, Math.max(width, 1), BRACKET);
    writeOn(strip, { name: words, ink }, false, left, 0, width, BRACKET);
  });
  return strip.element;
}

function axis(view) {
  const strip = new Strip(view, "The time axis");
  interact(strip, view);
  view.onFrame(() => {
    const pen = strip.begin(AXIS);
    const { step, times } = strip.ticks();
    strip.label(`${duration(view.length)} in view`, AXIS / 2 - 1, { fill: colour("text") });
    for (const time of times) {
      const [x, text] = [Math.floor(strip.x(time)), moment(time, step, view.to)];
      if (x + 5 + pen.measureText(text).width < LEFT + strip.width) write(pen, text, x + 5, AXIS / 2 - 1);
      pen.fillRect(x, 3, 1, AXIS);
    }
  });
  return strip.element;
}

/** A field for one end of a range of the view. If it passes the other end, that goes to its `limit`. */
function end(view, text, key, { other, limit, scale = 1, ...attributes }) {
  const change = (typed) => {
    const value = Math.round(Math.min(Math.max(typed, 0), attributes.max) * scale);
    const isPast = (limit ? value > view[other] : value < view[other]) || (scale > 1 && value === view[other]);
    view.go(Number.isNaN(value) ? {} : { [key]: value, ...(isPast && { [other]: limit }) });
  };
  const shown = (typed) => {
    const digits = Math.max(0, Math.min(9, Math.ceil(Math.log10((1000 * scale) / view.length))));
    return typed === view[key] / scale ? typed : Number((view[key] / scale).toFixed(scale > 1 ? digits : 0));
  };
  return html("label", {}, text, numberField(view, shown, change, { id: key, ...attributes }));
}

export function toolbar(run, view) {
  const back = button("Back", () => view.back(), { title: "Undo the last zoom (Backspace)" });
  const reset = button("Whole run", () => view.reset(), { title: "Show everything (0)" });
  view.onFrame(() => ([back.disabled, reset.disabled] = [!view.canGoBack, view.isWhole]));
  const time = { scale: 1e9, step: "any", max: run.length / 1e9 };
  const rank = { class: "short", max: run.ranks - 1 };
  const controls = html(
    "div",
    { class: "controls" },
    button("+", () => view.zoom(0.5), { "aria-label": "Zoom in", title: "Zoom in (+)" }),
    button("−", () => view.zoom(2), { "aria-label": "Zoom out", title: "Zoom out (−)" }),
    back,
    reset,
    !run.window.is_whole &&
      button("Judged part", () => view.go(run.window.stretch), { title: `Show ${run.window.name}` }),
    end(view, "seconds", "from", { other: "to", limit: run.length, ...time }),
    end(view, "to", "to", { other: "from", limit: 0, ...time }),
    run.ranks > 1 && [
      end(view, "ranks", "firstRank", { other: "lastRank", limit: run.ranks - 1, ...rank }),
      end(view, "to", "lastRank", { other: "firstRank", limit: 0, ...rank }),
    ],
    note("Drag or Ctrl+wheel to zoom · Shift+drag to pan"),
  );
  const strips = [overview(run, view), !run.window.is_whole && judged(run, view), axis(view)];
  return html("section", { id: "toolbar", class: "toolbar" }, controls, strips);
}
