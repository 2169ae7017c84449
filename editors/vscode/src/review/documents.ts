/** The documents that diff editors show: both sides of a proposal, and files at a step. */

import {
  Disposable,
  EventEmitter,
  FileChangeType,
  FilePermission,
  FileSystemError,
  FileType,
  MarkdownString,
  Uri,
  workspace,
} from "vscode";
import type { FileChangeEvent, FileStat, FileSystemProvider, TextDocument } from "vscode";
import { isOpen } from "../protocol";
import type { Preview, Run } from "../protocol";
import type { Runs } from "../runs";
import type { Server } from "../server";
import { documentAt, withPlainEnds } from "./edits";

export const REVIEW = "shepherd-review";
export const STEP = "shepherd-step";

/** In a preview, `current` is today's side. At a step, `raw` asks for a binary file's own bytes. */
export interface Address {
  run: string;
  path: string;
  current?: boolean;
  step?: number;
  raw?: boolean;
}

/** It has the real file's path, so that labels, icons and languages come out as the file's do. */
export function uriOf(scheme: string, run: Run, address: Omit<Address, "run">): Uri {
  const query = JSON.stringify({ run: run.id, ...address });
  return Uri.joinPath(Uri.parse(run.folder), address.path).with({ scheme, query });
}

export const addressOf = (uri: Uri): Address => JSON.parse(uri.query) as Address;

/** Where the editor would assume another encoding, a byte order mark makes it read UTF-8. */
function encode(text: string): Uint8Array {
  const files = workspace.getConfiguration("files");
  const assumed = files.get("encoding") === "utf8" && !files.get("autoGuessEncoding");
  return Buffer.from(assumed ? text : `\ufeff${text}`);
}

export const isProposed = ({ uri }: TextDocument): boolean =>
  uri.scheme === REVIEW && !addressOf(uri).current;

abstract class VirtualFiles implements FileSystemProvider {
  protected readonly changes = new EventEmitter<FileChangeEvent[]>();
  readonly onDidChangeFile = this.changes.event;
  protected version = Date.now();

  abstract readFile(uri: Uri): Promise<Uint8Array>;

  stat(uri: Uri): FileStat {
    // The editor also asks about the folders above, and about settings files in them.
    if (!uri.query || !uri.path.endsWith(addressOf(uri).path.replace(/^(\.\.\/)+/, ""))) {
      throw FileSystemError.FileNotFound(uri);
    }
    return { type: FileType.File, ctime: 0, mtime: this.version, size: 0 };
  }

  register(scheme: string, whyReadOnly?: string): Disposable {
    const isReadonly = whyReadOnly !== undefined && new MarkdownString(whyReadOnly);
    return workspace.registerFileSystemProvider(scheme, this, {
      isCaseSensitive: true,
      isReadonly,
    });
  }

  watch = () => new Disposable(() => undefined);
  readDirectory = () => [];
  createDirectory = refuse;
  writeFile: FileSystemProvider["writeFile"] = refuse;
  delete = refuse;
  rename = refuse;
}

function refuse(uri: Uri): never {
  throw FileSystemError.NoPermissions(uri);
}

function side(preview: Preview | undefined, current = false): string {
  if (!preview?.binary) return (current ? preview?.current : preview?.text) ?? "";
  const absent = preview.change === (current ? "added" : "deleted");
  return absent ? "" : `Binary file, ${current ? "as it is now" : "as proposed"}\n`;
}

/**
 * The two sides of a review. Neither is the user's own document, so a review never holds a file
 * open. The proposed side can be edited, and saving it amends the proposal.
 */
export class Previews extends VirtualFiles {
  readonly changed = new EventEmitter<void>();
  private readonly known = new Map<string, Promise<Preview | undefined>>();
  /** By URI, the text that the editor last read. It drops that if the user has begun to edit. */
  private readonly served = new Map<string, string>();
  /** By URI, the text that the user's edits began from. */
  private readonly bases = new Map<string, string>();
  private timer?: NodeJS.Timeout;

  constructor(
    private readonly server: Server,
    private readonly runs: Runs,
  ) {
    super();
    runs.changed.event(() => this.outdate());
    server.hunksChanged.event(() => this.outdate());
    workspace.onDidOpenTextDocument((document) => this.noteBase(document));
    workspace.onDidCloseTextDocument(({ uri }) => {
      this.served.delete(String(uri));
      this.bases.delete(String(uri));
    });
    workspace.onDidChangeTextDocument(({ document }) => {
      this.noteBase(document);
      if (document.uri.scheme !== "file") return;
      this.known.clear();
      // Typing costs nothing here unless a review is open.
      if (workspace.textDocuments.some(({ uri }) => uri.scheme === REVIEW)) this.outdate();
    });
  }

  /** A conflict shows the agent's lines. Nothing if the file has left the proposal. */
  get({ run, path }: Address): Promise<Preview | undefined> {
    const key = `${run}/${path}`;
    const preview =
      this.known.get(key) ??
      this.server.request("preview", { run, path, resolve: "theirs" }).catch(() => undefined);
    this.known.set(key, preview);
    return preview;
  }

  /** Whether a document already holds the text that the preview's hunks are placed in. */
  static isShown(preview: Preview, text: string): boolean {
    return withPlainEnds(side(preview)) === withPlainEnds(text);
  }

  override stat(uri: Uri): FileStat {
    const stat = super.stat(uri);
    const { run, path, current } = addressOf(uri);
    const file = this.runs.find(run)?.files.find((each) => each.path === path);
    const hasText = file && !file.binary && file.change !== "deleted" && file.hunks.some(isOpen);
    const isEditable = !current && (hasText || documentAt(uri)?.isDirty);
    return isEditable ? stat : { ...stat, permissions: FilePermission.Readonly };
  }

  async readFile(uri: Uri): Promise<Uint8Array> {
    const address = addressOf(uri);
    const preview = await this.get(address);
    // With nothing proposed, both sides are the user's file.
    const text = preview
      ? side(preview, address.current)
      : await ownText(uri.with({ scheme: "file", query: "" }));
    if (!address.current) this.served.set(String(uri), withPlainEnds(text));
    return encode(text);
  }

  override writeFile = async (uri: Uri, content: Uint8Array): Promise<void> => {
    const { run, path } = addressOf(uri);
    const [text, was] = [new TextDecoder().decode(content), this.bases.get(String(uri))];
    if (text === was) return;
    await this.runs.command("amend", { run, path, text, was });
    this.bases.set(String(uri), text);
    this.outdate();
  };

  private noteBase(document: TextDocument): void {
    const served = this.served.get(String(document.uri));
    if (served !== undefined && served === withPlainEnds(document.getText()))
      this.bases.set(String(document.uri), document.getText());
  }

  private outdate(): void {
    this.known.clear();
    this.version += 1;
    this.timer ??= setTimeout(() => {
      this.timer = undefined;
      const open = workspace.textDocuments.filter(
        ({ uri }) => uri.scheme === REVIEW && this.runs.find(addressOf(uri).run),
      );
      this.changes.fire(open.map(({ uri }) => ({ type: FileChangeType.Changed, uri })));
      this.changed.fire();
    }, 30);
  }
}

async function ownText(file: Uri): Promise<string> {
  const onDisk = () =>
    workspace.fs.readFile(file).then(
      (bytes) => new TextDecoder().decode(bytes),
      () => "",
    );
  return documentAt(file)?.getText() ?? (await onDisk());
}

export class StepFiles extends VirtualFiles {
  constructor(private readonly server: Server) {
    super();
  }

  /** Nothing if the file does not exist at that step. */
  content({ run, path, step }: Address) {
    return this.server.request("content", { run, path, step }).catch(() => undefined);
  }

  async readFile(uri: Uri): Promise<Uint8Array> {
    const address = addressOf(uri);
    const content = await this.content(address);
    if (content?.base64 === undefined)
      return address.raw ? Buffer.from(content?.text ?? "") : encode(content?.text ?? "");
    const bytes = Buffer.from(content.base64, "base64");
    if (address.raw) return bytes;
    const isText = content.text && !content.text.includes("\0");
    return encode((isText && content.text) || `Binary file, ${bytes.length} bytes\n`);
  }
}
