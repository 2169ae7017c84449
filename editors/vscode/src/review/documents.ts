/** The read-only documents that diff editors show: previews of proposals, and files at a step. */

import {
  Disposable,
  EventEmitter,
  FileChangeType,
  FileSystemError,
  FileType,
  MarkdownString,
  Uri,
  workspace,
} from "vscode";
import type { FileChangeEvent, FileStat, FileSystemProvider } from "vscode";
import type { Preview, Run } from "../protocol";
import type { Runs } from "../runs";
import type { Server } from "../server";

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

abstract class ReadOnlyFiles implements FileSystemProvider {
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

  register(scheme: string, why: string): Disposable {
    const isReadonly = new MarkdownString(why);
    return workspace.registerFileSystemProvider(scheme, this, {
      isCaseSensitive: true,
      isReadonly,
    });
  }

  watch = () => new Disposable(() => undefined);
  readDirectory = () => [];
  createDirectory = refuse;
  writeFile = refuse;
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

export class Previews extends ReadOnlyFiles {
  readonly changed = new EventEmitter<void>();
  private readonly known = new Map<string, Promise<Preview | undefined>>();
  private timer?: NodeJS.Timeout;

  constructor(
    private readonly server: Server,
    private readonly runs: Runs,
  ) {
    super();
    runs.changed.event(() => this.outdate());
    server.hunksChanged.event(() => this.outdate());
    workspace.onDidChangeTextDocument(({ document }) => {
      if (document.uri.scheme !== "file") return;
      this.known.clear();
      // Typing costs nothing here unless a review is open.
      if (workspace.textDocuments.some(({ uri }) => uri.scheme === REVIEW)) this.outdate();
    });
  }

  /** Nothing if the file has left the proposal, as after a revert. */
  get({ run, path }: Address): Promise<Preview | undefined> {
    const key = `${run}/${path}`;
    const preview =
      this.known.get(key) ?? this.server.request("preview", { run, path }).catch(() => undefined);
    this.known.set(key, preview);
    return preview;
  }

  /** Whether a document already holds the text that the preview's hunks are placed in. */
  static isShown(preview: Preview, text: string): boolean {
    const normal = (each: string) => each.replace(/\r\n?/g, "\n");
    return normal(side(preview)) === normal(text);
  }

  async readFile(uri: Uri): Promise<Uint8Array> {
    const address = addressOf(uri);
    const preview = await this.get(address);
    if (preview) return encode(side(preview, address.current));
    // With nothing proposed, both sides are the user's file.
    const file = uri.with({ scheme: "file", query: "" });
    const open = workspace.textDocuments.find((each) => String(each.uri) === String(file));
    return encode(open?.getText() ?? "");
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

export class StepFiles extends ReadOnlyFiles {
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
