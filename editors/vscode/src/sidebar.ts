/** The Runs view: each run with its attempts, files and hunks. */

import { basename, dirname } from "node:path";
import {
  EventEmitter,
  ThemeColor,
  ThemeIcon,
  TreeItemCollapsibleState,
  Uri,
  window,
  workspace,
} from "vscode";
import type { Disposable, FileDecoration, TreeItem } from "vscode";
import { isAsking, isDecided, isLive, isOpen, openHunks } from "./protocol";
import type { Hunk, Run, RunFile, Target } from "./protocol";
import { FLAGGED } from "./review/decisions";
import type { Runs } from "./runs";
import {
  STATUS_ICONS,
  asText,
  count,
  joined,
  lineage,
  lookOf,
  oneLine,
  placing,
  stateOf,
} from "./words";

/** `earlier` marks the group of hunks that were decided before a follow-up, and all within it. */
type Node = Target & { effect?: true; earlier?: true };

/** With more rows than this, a proposal's files start folded. */
const MANY = 20;

const BADGE = "shepherd-badge";
const { Expanded, Collapsed, None } = TreeItemCollapsibleState;

const icon = (id: string, color?: string) =>
  new ThemeIcon(id, color ? new ThemeColor(color) : undefined);
const tags = (...all: (string | false)[]) => all.filter(Boolean).join(" ");
const opens = (command: string, target: Target) => ({
  title: "Open",
  command: `shepherd-ls.${command}`,
  arguments: [target],
});

const HUNK_ICONS = {
  pending: icon("diff-modified"),
  accepted: icon("check", "charts.green"),
  discarded: icon("close", "disabledForeground"),
  conflict: icon("warning", "list.warningForeground"),
};

const BADGES: Record<string, [badge: string, color: string] | undefined> = {
  added: ["A", "gitDecoration.addedResourceForeground"],
  modified: ["M", "gitDecoration.modifiedResourceForeground"],
  deleted: ["D", "gitDecoration.deletedResourceForeground"],
  renamed: ["R", "gitDecoration.renamedResourceForeground"],
  conflict: ["!", "gitDecoration.conflictingResourceForeground"],
  flagged: ["⚑", "list.warningForeground"],
  settled: ["", "disabledForeground"],
};

export class Sidebar {
  private readonly changed = new EventEmitter<undefined>();
  readonly onDidChangeTreeData = this.changed.event;
  /** The editor queues redraws and drops none, so a fast run would keep it busy long after. */
  private isRedrawDue = false;

  constructor(private readonly runs: Runs) {}

  register(): Disposable[] {
    const view = window.createTreeView("shepherd.runs", {
      treeDataProvider: this,
      showCollapseAll: true,
    });
    const redraw = this.runs.changed.event(() => {
      const value = this.runs
        .all()
        .filter((run) => !run.attempt_of)
        .flatMap(openHunks).length;
      view.badge = { value, tooltip: `${count(value, "hunk")} to review` };
      if (this.isRedrawDue) return;
      this.isRedrawDue = true;
      this.changed.fire(undefined);
    });
    return [view, redraw, window.registerFileDecorationProvider({ provideFileDecoration })];
  }

  getChildren(node?: Node): Node[] {
    const all = this.runs.all();
    if (!node) this.isRedrawDue = false;
    if (!node)
      return all.filter((run) => !this.runs.find(run.attempt_of)).map(({ id }) => ({ run: id }));
    const run = this.runs.find(node.run);
    if (!run || node.hunk || node.effect) return [];
    if (node.path) {
      const ids = new Set(fileAt(run, node)?.hunks.map(({ id }) => id));
      return [...ids].map((hunk) => ({ ...node, hunk }));
    }
    if (node.earlier) return run.earlier.map(({ path }) => ({ ...node, path }));
    const place = (attempt: Run) => attempt.rank?.rank ?? attempt.created;
    const attempts = all
      .filter((each) => each.attempt_of === run.id)
      .sort((a, b) => place(a) - place(b));
    return [
      ...(run.waiting ? [{ run: run.id, effect: true as const }] : []),
      ...run.files.map(({ path }) => ({ run: run.id, path })),
      ...(run.earlier.length ? [{ run: run.id, earlier: true as const }] : []),
      ...attempts.map(({ id }) => ({ run: id })),
    ];
  }

  getTreeItem(node: Node): TreeItem {
    const run = this.runs.find(node.run);
    const file = run && fileAt(run, node);
    const hunk = file?.hunks.find((each) => each.id === node.hunk);
    const id = JSON.stringify(node);
    const command = opens(node.earlier ? "openFile" : "review", node);
    if (!run) return { id, label: "" };
    if (node.effect) return Object.assign(effectItem(run), { id });
    if (hunk) return Object.assign(hunkItem(hunk), { id, command });
    if (file) return Object.assign(fileItem(file, !node.earlier && isSmall(run)), { id, command });
    if (node.earlier) return Object.assign(earlierItem(run), { id });
    return this.runItem(run);
  }

  private runItem(run: Run): TreeItem {
    const open = openHunks(run).length > 0;
    const look = lookOf(run);
    const hasChildren = this.getChildren({ run: run.id }).length > 0;
    const unfolded = !run.attempt_of && (open || isLive(run));
    const folder =
      (workspace.workspaceFolders?.length ?? 0) > 1 &&
      workspace.getWorkspaceFolder(Uri.parse(run.folder))?.name;
    const colors: Record<string, string> = {
      failed: "list.errorForeground",
      waiting: "list.warningForeground",
    };
    const state = hasChildren ? (unfolded ? Expanded : Collapsed) : None;
    return {
      // The view remembers how an id was folded, so a run that gains or settles hunks gets a new one.
      id: `${run.id} ${state}`,
      label: run.rank ? placing(run.rank) : run.standing || oneLine(run.title),
      description: joined(stateOf(run), !run.attempt_of && lineage(run), folder),
      iconPath:
        run.status === "running"
          ? icon("loading~spin")
          : look === "done" && open
            ? icon("git-pull-request", "charts.blue")
            : icon(STATUS_ICONS[look], colors[look]),
      tooltip: [
        run.title,
        joined(run.id, run.task, run.tokens),
        run.error ?? (run.result ? oneLine(asText(run.result), 500) : ""),
        ...run.warnings,
        run.left_out ? `${count(run.left_out, "write")} to ignored files left out` : "",
      ]
        .filter(Boolean)
        .join("\n"),
      collapsibleState: state,
      contextValue: tags(
        "run",
        isLive(run) ? "live" : "ended",
        open && "open",
        isDecided(run) && "decided",
        isDecided(run) && !open && "settled",
      ),
      command: hasChildren ? undefined : opens("showConversation", { run: run.id }),
    };
  }
}

const fileAt = (run: Run, { path, earlier }: Node): RunFile | undefined =>
  (earlier ? run.earlier : run.files).find((file) => file.path === path);

const isSmall = ({ files }: Run): boolean =>
  files.length <= MANY && files.reduce((rows, file) => rows + 1 + file.hunks.length, 0) <= MANY;

function earlierItem({ earlier }: Run): TreeItem {
  return {
    label: "Decided earlier",
    description: count(earlier.flatMap((file) => file.hunks).length, "hunk"),
    iconPath: icon("history"),
    collapsibleState: Collapsed,
  };
}

function effectItem(run: Run): TreeItem {
  if (isAsking(run)) {
    return {
      label: oneLine(asText(run.waiting?.input.question)),
      iconPath: icon("question", "list.warningForeground"),
      command: opens("showConversation", { run: run.id }),
    };
  }
  const input = asText(run.waiting?.input);
  return {
    label: run.waiting?.effect,
    description: oneLine(input),
    tooltip: input,
    iconPath: icon("zap", "list.warningForeground"),
    contextValue: "effect",
    command: opens("approve", { run: run.id }),
  };
}

function fileItem(file: RunFile, unfolded: boolean): TreeItem {
  const open = file.hunks.some(isOpen);
  const badge = !open
    ? "settled"
    : file.state === "conflict"
      ? "conflict"
      : file.flagged
        ? "flagged"
        : file.change;
  const folder = dirname(file.path);
  const hasRows =
    file.hunks.length > 1 ||
    file.hunks.some((hunk) => hunk.kind === "text" || hunk.comments.length);
  return {
    label: basename(file.path),
    resourceUri: Uri.from({ scheme: BADGE, path: `/${basename(file.path)}`, query: badge }),
    iconPath: open && file.flagged ? icon("shield", "list.warningForeground") : ThemeIcon.File,
    description: joined(
      folder !== "." && folder,
      file.old_path && `was ${file.old_path}`,
      file.binary && "binary",
      file.flagged && "runs by itself",
      file.state !== "pending" && (file.state === "partial" ? "partly decided" : file.state),
    ),
    tooltip: joined(file.path, file.change, file.flagged && FLAGGED),
    collapsibleState: !hasRows ? None : unfolded ? Expanded : Collapsed,
    contextValue: tags("file", open && "open"),
  };
}

function hunkItem(hunk: Hunk): TreeItem {
  const lines =
    hunk.end - hunk.start > 1 ? `Lines ${hunk.start + 1}–${hunk.end}` : `Line ${hunk.start + 1}`;
  const isText = hunk.kind === "text";
  return {
    label: isText ? oneLine(hunk.label || hunk.excerpt || lines, 80) : hunk.summary,
    tooltip: [joined(isText && lines, hunk.summary), hunk.reason, hunk.why]
      .filter(Boolean)
      .join("\n"),
    description: joined(
      isText && (hunk.label ? lines : hunk.summary),
      hunk.state !== "pending" && hunk.state,
      ...hunk.comments.map((text) => `“${oneLine(text)}”`),
    ),
    iconPath: HUNK_ICONS[hunk.state],
    contextValue: tags("hunk", isOpen(hunk) && "open", hunk.comments.length > 0 && "commented"),
  };
}

function provideFileDecoration(uri: Uri): FileDecoration | undefined {
  const found = uri.scheme === BADGE ? BADGES[uri.query] : undefined;
  return found && { badge: found[0] || undefined, color: new ThemeColor(found[1]) };
}
