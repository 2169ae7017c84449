/** Times that count up or down by themselves. */

import { element } from "../dom";

export function span(seconds: number): string {
  const whole = Math.max(0, Math.round(seconds));
  if (whole < 60) return `${whole} s`;
  const minutes = Math.floor(whole / 60);
  return minutes < 60
    ? `${minutes} min ${whole % 60} s`
    : `${Math.floor(minutes / 60)} h ${minutes % 60} min`;
}

export function ago(time: number): string {
  const minutes = Math.floor((now() - time) / 60);
  if (minutes < 60) return minutes < 1 ? "now" : `${minutes} min`;
  return minutes < 1440 ? `${Math.floor(minutes / 60)} h` : `${Math.floor(minutes / 1440)} d`;
}

export const now = (): number => Date.now() / 1000;

const ticking = new Map<HTMLElement, () => string>();

export function clock(words: () => string): HTMLElement {
  const made = element("span", "clock", words());
  // A screen reader would read it out every second.
  made.ariaLive = "off";
  ticking.set(made, words);
  return made;
}

setInterval(() => {
  for (const [made, words] of ticking) {
    if (made.isConnected) made.textContent = words();
    else ticking.delete(made);
  }
}, 1000);
