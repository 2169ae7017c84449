/** The conversation view's line to the extension. */

import type { Call, Calls, Command, Refusal, ToView } from "../../src/conversation/messages";
import type { Target } from "../../src/protocol";

const host = acquireVsCodeApi();
const waiting = new Map<number, (answer: { result?: unknown; refusal?: Refusal }) => void>();
let calls = 0;

export class Refused extends Error {
  constructor(readonly refusal: Refusal) {
    super(refusal.message);
  }
}

export const refusalOf = (error: unknown): Refusal =>
  error instanceof Refused ? error.refusal : { message: (error as Error).message };

export function call<K extends keyof Calls>(name: K, argument: Calls[K][0]): Promise<Calls[K][1]> {
  const message: Call = { id: ++calls, name, argument };
  host.postMessage(message);
  return new Promise((resolve, reject) => {
    waiting.set(message.id, ({ result, refusal }) =>
      refusal ? reject(new Refused(refusal)) : resolve(result),
    );
  });
}

/** The extension reports a command's failure itself. */
export const execute = (command: Command, target?: Target): void =>
  void call("execute", { command, target });

export function listen(hear: (news: Exclude<ToView, { type: "answer" }>) => void): void {
  window.addEventListener("message", ({ data }: MessageEvent<ToView>) => {
    if (data.type !== "answer") {
      hear(data);
      return;
    }
    waiting.get(data.id)?.(data);
    waiting.delete(data.id);
  });
}
