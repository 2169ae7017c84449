/** The files that a conversation names: finding them for `@`, and opening a `file:line`. */

import { basename, relative, resolve } from "node:path";
import { FileType, Range, RelativePattern, TabInputText, Uri } from "vscode";
import { commands, window, workspace } from "vscode";
import { openFiles } from "../protocol";
import type { Editors } from "../review/editors";
import type { Runs } from "../runs";
import { likelyFolder } from "../start/context";
import type { Current } from "./current";

const MOST_FOUND = 2000;
const MOST_OFFERED = 30;
/** The search for files does not read Git's ignore rules. */
const NEVER = ["**/.git", "**/.venv", "**/__pycache__", "**/.*_cache"];

const eitherCase = (text: string) =>
  text.replace(/[^/]/gu, (c) =>
    /[a-z]/i.test(c) ? `[${c.toLowerCase()}${c.toUpperCase()}]` : /[\w.-]/.test(c) ? c : "?",
  );

function excluded(folder: Uri): string {
  const hidden = ["files", "search"]
    .flatMap((part) => Object.entries(workspace.getConfiguration(part, folder).get("exclude", {})))
    // Braces do not nest.
    .flatMap(([pattern, on]) => (on === true && !pattern.includes("{") ? pattern : []));
  return `{${[...NEVER, ...hidden].join(",")}}`;
}

export class Files {
  constructor(
    private readonly runs: Runs,
    private readonly current: Current,
    private readonly editors: Editors,
  ) {}

  /** Open files come first, then those whose name begins with the text, then the nearest. */
  async find(typed: string): Promise<string[]> {
    const folder = this.folder();
    const pathOf = (uri: Uri) => relative(folder.fsPath, uri.fsPath);
    const glob = `**/*${eitherCase(typed)}*`;
    const pattern = new RelativePattern(folder, typed ? `{${glob},${glob}/**}` : "**/*");
    const found = await workspace.findFiles(pattern, excluded(folder), MOST_FOUND);
    const open = window.tabGroups.all
      .flatMap((group) => group.tabs)
      .flatMap(({ input }) => (input instanceof TabInputText ? input.uri : []))
      .flatMap((uri) => (uri.scheme === "file" ? pathOf(uri) : []));
    const wanted = typed.toLowerCase();
    const rank = (path: string) => {
      const at = basename(path).toLowerCase().indexOf(wanted);
      return (open.includes(path) ? 0 : 3000) + (at < 0 ? 2000 : at ? 1000 : 0) + path.length;
    };
    const proposed = this.runs.find(this.current.run)?.files.map(({ path }) => path) ?? [];
    return [...new Set([...open, ...proposed, ...found.map(pathOf)])]
      .filter((path) => !path.startsWith("../") && path.toLowerCase().includes(wanted))
      .sort((a, b) => rank(a) - rank(b))
      .slice(0, MOST_OFFERED);
  }

  async exists(named: string): Promise<boolean> {
    const { uri, proposed } = this.locate(named);
    if (proposed || !workspace.getWorkspaceFolder(uri)) return proposed !== undefined;
    return workspace.fs.stat(uri).then(
      ({ type }) => (type & FileType.File) !== 0,
      () => false,
    );
  }

  /** The agent counts lines in the text that it proposes, so a changed file opens as its review. */
  async open(named: string, line = 1): Promise<void> {
    if (!(await this.exists(named))) throw new Error(`${named} is not in the workspace.`);
    const { uri, proposed } = this.locate(named);
    const at = Math.max(line - 1, 0);
    const options = { selection: new Range(at, 0, at, 0) };
    if (proposed) await this.editors.show("tab", proposed, options, () => undefined);
    else await commands.executeCommand("vscode.open", uri, options);
  }

  private locate(named: string) {
    const root = this.folder().fsPath;
    const file = resolve(root, named);
    const [run, path] = [this.runs.find(this.current.run), relative(root, file)];
    const isChanged = run && openFiles(run).some((each) => each.path === path);
    return { uri: Uri.file(file), proposed: isChanged ? { run: run.id, path } : undefined };
  }

  private folder(): Uri {
    return Uri.parse(this.runs.find(this.current.run)?.folder ?? likelyFolder());
  }
}
