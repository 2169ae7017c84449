/** Finding `shepherd-ls`, and installing the bundled wheel into a private environment. */

import { execFile } from "node:child_process";
import { createHash } from "node:crypto";
import { accessSync, constants, existsSync, readFileSync, readdirSync, statSync } from "node:fs";
import { mkdir, rm, writeFile } from "node:fs/promises";
import { homedir } from "node:os";
import { delimiter, isAbsolute, join } from "node:path";
import { ProgressLocation, window, workspace } from "vscode";
import type { ExtensionContext, OutputChannel } from "vscode";
import { Cancelled } from "./dialogs";

const PYTHONS = ["python3", "python3.14", "python3.13", "python3.12", "python3.11", "python"];

function isProgram(path: string): boolean {
  try {
    accessSync(path, constants.X_OK);
    return statSync(path).isFile();
  } catch {
    return false;
  }
}

/** A relative entry of PATH could name a program that the project brought along. */
function onPath(name: string): string | undefined {
  const folders = (process.env.PATH ?? "").split(delimiter).filter((folder) => isAbsolute(folder));
  return folders.map((folder) => join(folder, name)).find(isProgram);
}

/** Named by the wheel's bytes, so that an updated extension never runs an older server. */
function bundle(context: ExtensionContext): { wheel: string; home: string } | undefined {
  const dist = context.asAbsolutePath("dist");
  const name = readdirSync(dist).find((each) => each.endsWith(".whl"));
  if (!name) return undefined;
  const wheel = join(dist, name);
  const digest = createHash("sha256").update(readFileSync(wheel)).digest("hex").slice(0, 12);
  return { wheel, home: join(context.globalStorageUri.fsPath, `server-${digest}`) };
}

function refuseWindows(): void {
  if (process.platform === "win32") {
    throw new Error("Shepherd's jail needs Linux or macOS. Open this folder in WSL.");
  }
}

export function findServer(context: ExtensionContext): string | undefined {
  const setting = workspace.getConfiguration("shepherd").get("serverPath", "").trim();
  if (setting) {
    const path = setting.replace(/^~(?=\/)/, homedir());
    const found = isAbsolute(path) ? path : onPath(path);
    if (found && isProgram(found)) return found;
    throw new Error(
      `shepherd.serverPath is ${setting}, which is not a program. Correct or clear it.`,
    );
  }
  const found = onPath("shepherd-ls");
  if (found) return found;
  const home = bundle(context)?.home;
  return home && existsSync(join(home, "complete")) ? join(home, "bin", "shepherd-ls") : undefined;
}

export async function installServer(context: ExtensionContext, log: OutputChannel): Promise<void> {
  refuseWindows();
  const bundled = bundle(context);
  if (!bundled) throw new Error("This build bundles no server. Build it with `make vsix`.");
  const { wheel, home } = bundled;
  const cwd = context.globalStorageUri.fsPath;
  await mkdir(cwd, { recursive: true });

  const options = {
    location: ProgressLocation.Notification,
    title: "Installing Shepherd's server",
    cancellable: true,
  };
  await window.withProgress(options, async (progress, token) => {
    const abort = new AbortController();
    token.onCancellationRequested(() => abort.abort());
    const succeeds = (python: string, ...argv: string[]) =>
      new Promise<boolean>((resolve, reject) => {
        const settings = { cwd, signal: abort.signal, maxBuffer: Infinity };
        execFile(python, ["-I", ...argv], settings, (error, stdout, stderr) => {
          log.append(stdout + stderr);
          if (abort.signal.aborted) reject(new Cancelled());
          else resolve(!error);
        });
      });

    progress.report({ message: "making an environment" });
    let made = false;
    for (const python of PYTHONS.flatMap((name) => onPath(name) ?? [])) {
      made ||=
        (await succeeds(python, "-c", "import sys; sys.exit(sys.version_info < (3, 11))")) &&
        (await succeeds(python, "-m", "venv", "--clear", home));
    }
    if (!made) {
      throw new Error(
        "PATH has no Python 3.11 or later that can make an environment. Install one (on Debian and Ubuntu, python3-venv), or set shepherd.serverPath.",
      );
    }
    progress.report({ message: "downloading its dependencies" });
    if (
      !(await succeeds(join(home, "bin", "python"), "-m", "pip", "install", "--no-input", wheel))
    ) {
      log.show(true);
      throw new Error("pip could not install the server. Fix what the log names, then try again.");
    }
    await writeFile(join(home, "complete"), "");
  });
  for (const name of readdirSync(cwd)) {
    const path = join(cwd, name);
    if (name.startsWith("server-") && path !== home)
      await rm(path, { recursive: true, force: true });
  }
}
