/**
 * The box's draft and history, kept for each workspace.
 *
 * Each part is a file of its own, written at once. The editor's workspace state is saved late, and
 * whole, so it would copy every pasted image again at each key.
 */

import { createHash } from "node:crypto";
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { workspace } from "vscode";
import type { Uri } from "vscode";
import type { Kept } from "./messages";

const EMPTY: Kept = {
  run: null,
  text: "",
  images: [],
  setup: { effects: [], values: {} },
  history: [],
};

export class Drafts {
  private readonly folder: string;

  constructor(storage: Uri) {
    const place = String(workspace.workspaceFile ?? workspace.workspaceFolders?.[0]?.uri);
    const name = createHash("sha256").update(place).digest("hex").slice(0, 16);
    this.folder = join(storage.fsPath, "drafts", name);
  }

  read<K extends keyof Kept>(part: K): Kept[K] {
    try {
      return JSON.parse(readFileSync(join(this.folder, `${part}.json`), "utf8")) as Kept[K];
    } catch {
      return EMPTY[part];
    }
  }

  all(): Kept {
    const parts = Object.keys(EMPTY) as (keyof Kept)[];
    return { ...EMPTY, ...Object.fromEntries(parts.map((part) => [part, this.read(part)])) };
  }

  keep(parts: Partial<Kept>): void {
    mkdirSync(this.folder, { recursive: true, mode: 0o700 });
    for (const [part, value] of Object.entries(parts))
      if (part in EMPTY) writeFileSync(join(this.folder, `${part}.json`), JSON.stringify(value));
  }
}
