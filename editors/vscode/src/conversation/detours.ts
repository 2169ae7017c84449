/** The commands that take their words from the conversation's box. */

import type { Action } from "../protocol";
import type { Detour } from "./messages";

export const forking = (run: string, step: number): Detour => ({
  title: `Fork after step ${step}`,
  placeholder: "Guide the fork, or just press Enter",
  command: "shepherd.fork",
  argument: { run, step },
  field: "prompt",
  from: step + 1,
});

export const editing = (run: string, step: number, text: string): Detour => ({
  title: "Edit this message in a fork",
  placeholder: "Say it differently",
  command: "shepherd.fork",
  argument: { run, step, replace: true },
  field: "prompt",
  from: step,
  text,
});

export const explaining = ({ title, command, argument }: Action, field: string): Detour => ({
  title,
  placeholder: "Say why, or just press Enter",
  command,
  argument,
  field,
});
