/** Finding `shepherd-ls`, and installing the bundled wheel into a private environment. */

import { accessSync, constants, readdirSync, statSync } from "node:fs";
import { homedir } from "node:os";
import { delimiter, isAbsolute, join } from "node:path";
import { ProgressLocation, window, workspace } from "vscode";
import type { ExtensionContext, OutputChannel } from "vscode";
import { Cancelled } from "./dialogs";
import { COMMANDS, Environments } from "./environment";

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

function bundled(context: ExtensionContext): Environments | undefined {
  const dist = context.asAbsolutePath("dist");
  const wheel = readdirSync(dist).find((each) => each.endsWith(".whl"));
  return wheel ? new Environments(context.globalStorageUri.fsPath, join(dist, wheel)) : undefined;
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
  const home = bundled(context)?.current();
  return home && join(home, "bin", "shepherd-ls");
}

/** Messages name commands of `shepherd-ls`, so the editor's terminals must find the private copy. */
export function offerToTerminals(context: ExtensionContext): void {
  const home = bundled(context)?.current();
  const variables = context.environmentVariableCollection;
  if (home) variables.append("PATH", delimiter + join(home, COMMANDS));
  else variables.clear();
}

/** Leaves the environment before, which the server may still be running from. */
export async function installServer(
  context: ExtensionContext,
  log: OutputChannel,
): Promise<Environments> {
  refuseWindows();
  const environments = bundled(context);
  if (!environments) throw new Error("This build bundles no server. Build it with `make vsix`.");
  const options = {
    location: ProgressLocation.Notification,
    title: "Installing Shepherd's server",
    cancellable: true,
  };
  await window.withProgress(options, async (progress, token) => {
    const abort = new AbortController();
    token.onCancellationRequested(() => abort.abort(new Cancelled()));
    try {
      await environments.install(
        PYTHONS.flatMap((name) => onPath(name) ?? []),
        {
          signal: abort.signal,
          doing: (message) => progress.report({ message }),
          printed: (text) => log.append(text),
        },
      );
    } catch (error) {
      if (!abort.signal.aborted) log.show(true);
      throw error;
    }
  });
  return environments;
}
