// Light and dark. The colours are in style.css, and canvases ask for them here.

const root = document.documentElement;
let colours = {};

export const colour = (name) => (colours[name] ??= getComputedStyle(root).getPropertyValue(`--${name}`).trim());
export const channels = (name) => [1, 3, 5].map((k) => parseInt(colour(name).slice(k, k + 2), 16));
export const font = (weight = 400) => `${weight} 12px ${(colours.font ??= getComputedStyle(document.body).fontFamily)}`;

/** A colour for text that can be read on an ink. */
export function textOn(ink) {
  const [red, green, blue] = channels(ink);
  return 0.3 * red + 0.59 * green + 0.11 * blue > 142 ? "#141a24" : "#ffffff";
}

/** Follow the system until the button is pressed. */
export function startTheme(button, changed) {
  const system = matchMedia("(prefers-color-scheme: dark)");
  const use = (isDark) => {
    root.dataset.theme = isDark ? "dark" : "light";
    button.textContent = isDark ? "Light theme" : "Dark theme";
    colours = {};
    changed();
  };
  system.onchange = () => use(system.matches);
  button.onclick = () => use(root.dataset.theme !== "dark");
  use(system.matches);
}
