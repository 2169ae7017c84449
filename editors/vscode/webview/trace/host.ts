/** The trace view's line to the extension, and what it keeps through a reload. */

import type { Target } from "../../src/protocol";
import type { Action, FromView } from "../../src/trace/messages";

interface State {
  run?: string;
  /** The share of the view that the details take. */
  share?: number;
}

const host = acquireVsCodeApi<State>();

export const kept = (): State => host.getState() ?? {};

export const keep = (state: State): void => void host.setState({ ...kept(), ...state });

export const send = (message: FromView): void => host.postMessage(message);

export const act = (action: Action, target: Target): void =>
  send({ type: "action", action, target });
