// Reads back what a drawn panel shows.
/* global document, getComputedStyle, NodeFilter */

const all = (root, selector) => [...root.querySelectorAll(selector)];
// `innerText` is empty for rows that are below the window.
const textOf = (element) => element.textContent.replace(/\s+/g, " ").trim();

/** The texts that reach past an element that clips them. Scrolling down is taken for granted. */
function cutTexts(root) {
  const cut = [];
  const walker = document.createTreeWalker(root, NodeFilter.SHOW_TEXT);
  while (walker.nextNode()) {
    const range = document.createRange();
    range.selectNode(walker.currentNode);
    const text = range.getBoundingClientRect();
    for (let box = walker.currentNode.parentElement; text.width > 0 && box !== root.parentElement; box = box.parentElement) {
      const { left, right, top, bottom } = box.getBoundingClientRect();
      const isClipped = getComputedStyle(box).overflowX !== "visible" && (text.left < left - 1 || text.right > right + 1);
      const leavesItsRow = box.role === "gridcell" && (text.top < top - 1 || text.bottom > bottom + 1);
      if (isClipped || leavesItsRow) {
        cut.push(walker.currentNode.data);
        break;
      }
    }
  }
  return cut;
}

/** `merge` compares each row with all that agree with it in the fields that every frame has. */
function mostRowsWithOneKey(frames) {
  const isShared = ({ name }) => frames.every(({ fields }) => fields.some((field) => field.name === name));
  let most = 0;
  for (const { fields, length } of frames) {
    const [shared, counts] = [fields.filter(isShared), new Map()];
    for (let row = 0; row < length; row++) {
      const key = shared.map(({ values }) => values[row]).join("");
      counts.set(key, (counts.get(key) ?? 0) + 1);
      most = Math.max(most, counts.get(key));
    }
  }
  return most;
}

function table(root, { frames, received }) {
  const grid = root.querySelector("[role=grid]");
  const rows = all(root, "[role=row]").filter((row) => row.querySelector("[role=gridcell]"));
  return {
    columns: all(root, "[role=columnheader]").map(textOf),
    // Only the rows in view are in the document.
    rows: rows.map((row) => all(row, "[role=gridcell]").map(textOf)),
    links: rows.map((row) => all(row, "a").map((link) => link.getAttribute("href"))),
    length: frames[0]?.length ?? 0,
    overhang: grid ? grid.scrollWidth - grid.clientWidth : 0,
    mostRowsWithOneKey: mostRowsWithOneKey(received),
  };
}

function timeseries(root, { frames }) {
  const fields = frames.flatMap((frame) => frame.fields.slice(1));
  const lines = all(root, "[data-testid*='VizLegend series']").map((item) => {
    const name = item.textContent;
    const { config } = fields.find((field) => field.state.displayName === name);
    const icon = getComputedStyle(item.querySelector("[data-testid=series-icon]"));
    const [colour] = `${icon.backgroundImage} ${icon.backgroundColor}`.match(/rgb\([^)]*\)/);
    const [isDashed, isStacked] = [config.custom.lineStyle?.fill === "dash", config.custom.stacking?.mode === "normal"];
    // A tooltip lists a line that has no point there with this text, or else leaves it out.
    return { name, colour, isDashed, isStacked, inGaps: config.noValue ?? null };
  });
  return { lines };
}

export function observe(panel) {
  const root = document.getElementById(`panel-${panel.id}`);
  const isEmpty = panel.frames.every((frame) => frame.length === 0);
  const details = { table, timeseries }[panel.type]?.(root, panel);
  return { type: panel.type, text: textOf(root), isEmpty, cut: cutTexts(root), ...details };
}
