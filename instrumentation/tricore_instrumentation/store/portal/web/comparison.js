// Fetch and draw a comparison. If the server cannot make it, the view keeps its controls and says what is missing.

import { fetchJson } from "api.js";
import { empty } from "widgets.js";

export async function compared(name, params, draw) {
  const found = await fetchJson(`compare/${name}`, params).catch((error) => {
    if (![400, 404, 422].includes(error.status)) throw error;
    return { refusal: error.message };
  });
  return found.refusal ? empty("Nothing to compare yet", found.refusal) : draw(found);
}
