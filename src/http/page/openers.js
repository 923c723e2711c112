// Keeps the focus on a workload's name, though every reading puts the rows in another order.

/**
 * The name that `node` is, or is in. `refocus` finds it again, or else the place where it was.
 * @param {EventTarget | null} node
 */
export function openerAt(node) {
  const button = /** @type {HTMLButtonElement | null} */ (node instanceof Element ? node.closest(".opener") : null);
  if (!button) return undefined;
  const [id, section] = [button.value, button.closest("main > section")];
  const frame = /** @type {HTMLElement | null} */ (button.closest("[tabindex]"));
  function refocus() {
    const openers = /** @type {HTMLButtonElement[]} */ ([...(section?.querySelectorAll(".opener") ?? [])]);
    (openers.find(({ value }) => value === id) ?? frame)?.focus({ preventScroll: true });
  }
  return { id, name: button.textContent, refocus };
}

/** @param {() => void} redraw */
export function keepingFocus(redraw) {
  const focused = openerAt(document.activeElement);
  redraw();
  focused?.refocus();
}
