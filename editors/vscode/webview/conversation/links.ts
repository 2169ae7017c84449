/** Names of files in an agent's words. One becomes a link once the extension says that it exists. */

import { element } from "../dom";
import { call } from "./host";

const PLACE = /^([^\s:#]*[./][^\s:#]+?)(?:(?::|#L)(\d+)(?:[-–:]L?\d+)?)?$/;
const IN_PROSE = /(?<![\p{L}\p{N}_@./-])([\p{L}\p{N}_@./-]+\.\w+:\d+(?:[-–:]\d+)?)/u;

const known = new Map<string, boolean | Promise<boolean>>();

/** A run may make the files that it has named, so only a yes is kept for long. */
export function forgetFiles(all: boolean): void {
  for (const [path, exists] of known) if (all || exists === false) known.delete(path);
}

function ask(path: string): Promise<boolean> {
  const answer = call("isFile", path).catch(() => false);
  known.set(path, answer);
  void answer.then((exists) => known.set(path, exists));
  return answer;
}

export function fileLink(place: string, shown: HTMLElement): HTMLElement {
  const [, path, line] = (place.length < 300 && PLACE.exec(place)) || [];
  if (!path) return shown;
  const open = () => void call("openFile", { path, line: line ? Number(line) : undefined });
  const link = () => {
    Object.assign(shown, { role: "link", tabIndex: 0, title: `Open ${place}` });
    shown.addEventListener("click", open);
    shown.addEventListener("keydown", ({ key }) => key === "Enter" && open());
  };
  const exists = known.get(path) ?? ask(path);
  if (exists === true) link();
  else if (exists) void exists.then((yes) => yes && link());
  return shown;
}

export const withFileLinks = (text: string): (Node | string)[] =>
  text.split(IN_PROSE).map((part, i) => (i % 2 ? fileLink(part, element("span", "", part)) : part));
