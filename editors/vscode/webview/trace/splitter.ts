/** The bar between the graph and the details, which is dragged or moved with the arrow keys. */

import { element } from "../dom";
import { keep, kept } from "./host";

const [LEAST, USUAL, MOST] = [0.15, 0.36, 0.85];
const NUDGES: Record<string, number | undefined> = {
  ArrowLeft: 0.04,
  ArrowUp: 0.04,
  ArrowRight: -0.04,
  ArrowDown: -0.04,
};

export function splitter(within: HTMLElement): HTMLElement {
  const bar = element("div", "splitter");
  Object.assign(bar, { role: "separator", tabIndex: 0, ariaLabel: "Size of the details" });
  let share = kept().share ?? USUAL;
  const draw = () => {
    within.style.setProperty("--share", `${share * 100}%`);
    bar.ariaValueNow = String(Math.round(share * 100));
  };
  const set = (wanted: number) => {
    share = Math.min(MOST, Math.max(LEAST, wanted));
    keep({ share });
    draw();
  };
  draw();

  bar.addEventListener("pointerdown", (event) => {
    bar.setPointerCapture(event.pointerId);
    event.preventDefault();
  });
  bar.addEventListener("pointermove", ({ pointerId, clientX, clientY }) => {
    if (!bar.hasPointerCapture(pointerId)) return;
    const { right, bottom, width, height } = within.getBoundingClientRect();
    const isUpright = bar.offsetHeight > bar.offsetWidth;
    set(isUpright ? (right - clientX) / width : (bottom - clientY) / height);
  });
  bar.addEventListener("dblclick", () => set(USUAL));
  bar.addEventListener("keydown", ({ key }) => set(share + (NUDGES[key] ?? 0)));
  return bar;
}
