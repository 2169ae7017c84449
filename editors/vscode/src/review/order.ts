/** The order in which a proposal is read: file by file, and hunk by hunk within each. */

import type { Hunk, Run, RunFile, Target } from "../protocol";

export interface Entry {
  file: RunFile;
  hunk: Hunk;
}

export const entries = (run: Run): Entry[] =>
  run.files.flatMap((file) => file.hunks.map((hunk) => ({ file, hunk })));

export const targetOf = (run: Run, { file, hunk }: Entry): Target => ({
  run: run.id,
  path: file.path,
  hunk: hunk.id,
});

/**
 * The first hunk that fits after `from`, going round at the end. `from` is a hunk, a whole file,
 * or the run, which stands before its first hunk and after its last.
 */
export function after(
  run: Run,
  from: Target,
  direction: 1 | -1,
  fits: (hunk: Hunk) => boolean,
): Target | undefined {
  const all = direction > 0 ? entries(run) : entries(run).reverse();
  const exact = all.findIndex(({ hunk }) => hunk.id === from.hunk);
  const at = exact >= 0 ? exact : all.findLastIndex(({ file }) => file.path === from.path);
  const found = [...all.slice(at + 1), ...all.slice(0, at + 1)].find(({ hunk }) => fits(hunk));
  return found && targetOf(run, found);
}

/** "3 of 9, file 2 of 4". Decided hunks count, so that a hunk keeps its number. */
export function position(run: Run, { path, hunk }: Target): string {
  const all = entries(run);
  const inRun = `${all.findIndex((each) => each.hunk.id === hunk) + 1} of ${all.length}`;
  const file = run.files.findIndex((each) => each.path === path) + 1;
  return run.files.length > 1 ? `${inRun}, file ${file} of ${run.files.length}` : inRun;
}
