/** A model of a review: what random keys and typing should leave in three files. */

export const KEYS = {
  accept: "Control+Enter",
  discard: "Control+Backspace",
  undo: "Control+z",
  next: "Alt+]",
  previous: "Alt+[",
};

export type Key = keyof typeof KEYS;

/** A replacement, an insertion, a deletion and a hunk that shrinks, so that lines shift both ways. */
const CHANGES = [
  ["one\n", "ONE\n"],
  ["", "new\nnewer\n"],
  ["three\n", ""],
  ["four\nfive\n", "FOUR\n"],
] as const;

const FILES = 3;
const HUNKS = FILES * CHANGES.length;

export function seeded(seed: number): (below: number) => number {
  let state = seed;
  return (below) => (state = (state * 48271) % 0x7fffffff) % below;
}

export class Walk {
  readonly names: string[];
  readonly typed = Array<string>(FILES).fill("");
  private readonly states = Array<"accept" | "discard" | undefined>(HUNKS).fill(undefined);
  private readonly decided: number[] = [];
  private current = 0;

  constructor(prefix: string) {
    this.names = Array.from({ length: FILES }, (_, file) => `${prefix}${file}.txt`);
  }

  get file(): number {
    return Math.floor(this.current / CHANGES.length);
  }

  get pending(): number {
    return HUNKS - this.decided.length;
  }

  get position(): string {
    if (!this.pending) return "All reviewed";
    return `${this.current + 1} of ${HUNKS}, file ${this.file + 1} of ${FILES}`;
  }

  /** As the file should be; with `all`, as it would be with every hunk. */
  text(file: number, all = false): string {
    const parts = CHANGES.map(([old, proposed], i) => {
      const isIn = all || this.states[file * CHANGES.length + i] === "accept";
      return `${isIn ? proposed : old}after ${i}\nand more ${i}\n`;
    });
    return `${this.typed[file] ?? ""}top of ${file}\nfiller\n${parts.join("")}`;
  }

  press(key: Key): void {
    if (key === "undo") {
      this.current = this.decided.pop() ?? this.current;
      this.states[this.current] = undefined;
      return;
    }
    if (!this.pending) return;
    if (key === "accept" || key === "discard") {
      this.states[this.current] = key;
      this.decided.push(this.current);
    }
    this.step(key === "previous" ? -1 : 1);
  }

  /** At the top of the current file, followed by Alt+]. */
  type(text: string): void {
    this.typed[this.file] = text + (this.typed[this.file] ?? "");
    this.current = this.file * CHANGES.length - 1;
    this.step(1);
  }

  private step(direction: number): void {
    if (!this.pending) return;
    do this.current = (this.current + direction + HUNKS) % HUNKS;
    while (this.states[this.current]);
  }
}
