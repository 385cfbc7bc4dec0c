// Ask for the token that the server wants.

import { refresh } from "address.js";
import { keepToken, token } from "api.js";
import { html, note } from "dom.js";
import { controls, empty, form, labelled } from "widgets.js";

export function tokenForm() {
  const wasRefused = token() !== null;
  const enter = ({ secret, lasting }) => (keepToken(secret.value.trim(), lasting.checked), refresh());
  const field = { type: "password", name: "secret", "aria-label": "Token", placeholder: "Token", size: 36 };
  return empty(
    "This portal needs a token",
    "Open the address that `tricore serve` printed when it last started, which carries one. " +
      "For a team's portal, ask whoever runs it.",
    form(
      enter,
      controls(
        html("input", {
          ...field,
          autocomplete: "current-password",
          required: true,
          "data-first": true,
          pattern: "\\s*[!-~]+\\s*",
        }),
        html("button", { class: "primary" }, "Enter"),
        labelled(html("input", { type: "checkbox", name: "lasting" }), "Remember it in this browser"),
      ),
      wasRefused && note(html("span", { class: "worse", role: "alert" }, "The server did not accept that token.")),
    ),
  );
}
