/**
 * The private Python environments that hold the bundled server.
 *
 * An environment cannot be moved once it is made, so each install gets a new folder, which counts
 * only when it is complete. One that is cancelled or fails leaves the working one as it was.
 */

import { execFile } from "node:child_process";
import { createHash } from "node:crypto";
import { existsSync, readFileSync, readdirSync } from "node:fs";
import { mkdir, rm, symlink, writeFile } from "node:fs/promises";
import { join } from "node:path";

/** A folder of an environment that holds `shepherd-ls` alone, without its `python` and `pip`. */
export const COMMANDS = "commands";

export interface Watcher {
  signal: AbortSignal;
  doing(message: string): void;
  printed(text: string): void;
}

export class Environments {
  /** Named by the wheel's bytes, so that an updated extension never runs an older server. */
  private readonly prefix: string;

  constructor(
    private readonly folder: string,
    private readonly wheel: string,
  ) {
    const digest = createHash("sha256").update(readFileSync(wheel)).digest("hex");
    this.prefix = `server-${digest.slice(0, 12)}`;
  }

  /** The newest that is complete. */
  current(): string | undefined {
    return this.all().findLast(
      (home) =>
        home.startsWith(join(this.folder, this.prefix)) && existsSync(join(home, "complete")),
    );
  }

  async install(pythons: string[], watcher: Watcher): Promise<void> {
    await mkdir(this.folder, { recursive: true });
    const home = join(this.folder, `${this.prefix}-${Date.now()}`);
    try {
      await this.fill(home, pythons, watcher);
    } catch (error) {
      await rm(home, { recursive: true, force: true, maxRetries: 5 });
      throw error;
    }
  }

  async removeUnused(): Promise<void> {
    const current = this.current();
    for (const home of this.all())
      if (home !== current) await rm(home, { recursive: true, force: true });
  }

  private all(): string[] {
    const names = existsSync(this.folder) ? readdirSync(this.folder) : [];
    return names
      .filter((name) => name.startsWith("server-"))
      .sort()
      .map((name) => join(this.folder, name));
  }

  private async fill(home: string, pythons: string[], watcher: Watcher): Promise<void> {
    const { signal } = watcher;
    const succeeds = async (python: string, ...argv: string[]) => {
      const settings = { cwd: this.folder, signal, maxBuffer: Infinity };
      const failure = await new Promise((resolve) => {
        execFile(python, ["-I", ...argv], settings, (error, stdout, stderr) => {
          watcher.printed(stdout + stderr);
          resolve(error);
        });
      });
      signal.throwIfAborted();
      return !failure;
    };

    watcher.doing("making an environment");
    let made = false;
    for (const python of pythons) {
      made ||=
        (await succeeds(python, "-c", "import sys; sys.exit(sys.version_info < (3, 11))")) &&
        (await succeeds(python, "-m", "venv", "--clear", home));
    }
    if (!made) {
      throw new Error(
        "PATH has no Python 3.11 or later that can make an environment. Install one (on Debian and Ubuntu, python3-venv), or set shepherd.serverPath.",
      );
    }
    watcher.doing("downloading its dependencies");
    const pip = ["-m", "pip", "install", "--no-input", this.wheel];
    if (!(await succeeds(join(home, "bin", "python"), ...pip)))
      throw new Error("pip could not install the server. Fix what the log names, then try again.");
    await mkdir(join(home, COMMANDS));
    await symlink("../bin/shepherd-ls", join(home, COMMANDS, "shepherd-ls"));
    await writeFile(join(home, "complete"), "");
  }
}
