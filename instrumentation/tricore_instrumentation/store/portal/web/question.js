// Ask for a comparison. One that cannot be made is no failure: the view keeps its controls, and says what is missing.

import { ask } from "api.js";
import { empty } from "parts.js";

export async function compared(name, params, draw) {
  const found = await ask(`compare/${name}`, params).catch((error) => {
    if (![400, 404, 422].includes(error.status)) throw error;
    return { refusal: error.message };
  });
  return found.refusal ? empty("Nothing to compare yet", found.refusal) : draw(found);
}
