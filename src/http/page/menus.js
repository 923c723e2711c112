// Menus whose choices change with each reading.

import { control, el, fill } from "./elements.js";
import { eventTitle } from "./figures.js";

/**
 * Offers the choices, and returns the reader's, or else the first favourite that is among them.
 * @template {{key: string, name: string}} T
 * @param {string} id
 * @param {T[]} choices
 * @param {string[]} favourites
 */
export function choose(id, choices, favourites = []) {
  const menu = control(id);
  const wanted = [menu.value, ...favourites].map((key) => choices.find((choice) => choice.key === key));
  const chosen = wanted.find(Boolean) ?? choices.at(0);
  fill(menu, ...choices.map(({ key, name }) => Object.assign(el("option", name), { value: key })));
  if (chosen && menu.value !== chosen.key) menu.value = chosen.key;
  menu.disabled = !chosen;
  return chosen;
}

/** @param {string} id @param {import("./api.js").Scope} scope @param {string[]} favourites */
export function chooseEvent(id, { events, counted }, favourites) {
  return choose(id, counted.map((column) => ({ column, event: events[column], key: events[column].name, name: eventTitle(events[column]) })), favourites);
}
