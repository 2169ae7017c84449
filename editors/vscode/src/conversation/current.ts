/** Which run the conversation view has, and whether the user can see it. */

import { EventEmitter, commands } from "vscode";
import { setContext } from "../dialogs";
import type { Opening } from "./messages";

export const VIEW = "shepherd.conversation";

export class Current {
  readonly changed = new EventEmitter<void>();
  readonly opened = new EventEmitter<Opening>();
  /** Null for a conversation that has yet to begin. */
  run: string | null = null;
  isVisible = false;

  isInSight(run: string): boolean {
    return this.isVisible && this.run === run;
  }

  /** Leaves the side bar and the focus as they are. */
  turnTo(run: string | null): void {
    setContext("hasConversation", run !== null);
    if (run === this.run) return;
    this.run = run;
    this.changed.fire();
  }

  async reveal(): Promise<void> {
    if (!this.isVisible) await commands.executeCommand(`${VIEW}.focus`, { preserveFocus: true });
  }

  /** Puts the cursor in the box. */
  async open(run: string | null, opening: Opening = {}): Promise<void> {
    this.turnTo(run);
    await commands.executeCommand(`${VIEW}.focus`);
    this.opened.fire(opening);
  }
}
