/** What goes along with a message: the editor's file or selection, and pasted images. */

import type { Attachment } from "../../src/conversation/messages";
import { button, element, refill } from "../dom";
import { call } from "./host";
import { thumbnail } from "./items";

const asDataUrl = (file: File) =>
  new Promise<string>((resolve, reject) => {
    const reader = new FileReader();
    reader.addEventListener("load", () => resolve(reader.result as string));
    reader.addEventListener("error", () => reject(new Error(`${file.name} cannot be read.`)));
    reader.readAsDataURL(file);
  });

export class Attachments {
  readonly root = element("div", "attachments");
  images: string[] = [];
  private editor: Attachment | null = null;
  /** The user's word on the editor's present selection, or that it has been sent. */
  private wanted: boolean | undefined;
  private isNew = true;

  constructor(
    private readonly changed: () => void,
    private readonly complain: (error: unknown) => void,
  ) {}

  /** A new conversation gets the open file; one that has begun only gets a selection. */
  get withContext(): boolean {
    return this.editor !== null && (this.wanted ?? (this.isNew || this.editor.isSelection));
  }

  offer(editor: Attachment | null): void {
    if (editor?.place !== this.editor?.place) this.wanted = undefined;
    this.editor = editor;
    this.draw();
  }

  turn(isNew: boolean): void {
    if (isNew) this.wanted = undefined;
    this.isNew = isNew;
    this.draw();
  }

  want(wanted: boolean): void {
    this.wanted = wanted;
    this.draw();
  }

  setImages(images: string[]): void {
    if (images.length || this.images.length) void call("keep", { images });
    this.images = images;
    this.draw();
    this.changed();
  }

  /** Whether any of the files was an image. */
  take(files: FileList | null | undefined): boolean {
    const images = [...(files ?? [])].filter(({ type }) => type.startsWith("image/"));
    for (const file of images) this.add(file).catch(this.complain);
    return images.length > 0;
  }

  browse(): void {
    const input = Object.assign(element("input", ""), {
      type: "file",
      accept: "image/*",
      multiple: true,
    });
    input.addEventListener("change", () => this.take(input.files));
    input.click();
  }

  private async add(file: File): Promise<void> {
    const image = await asDataUrl(file);
    this.setImages([...this.images, image]);
    const { problem } = await call("check", { images: [image] });
    if (!problem) return;
    this.remove(image);
    throw new Error(problem);
  }

  private remove(image: string): void {
    this.setImages(this.images.filter((each) => each !== image));
  }

  private draw(): void {
    const { editor, withContext } = this;
    const glyph = !withContext ? "add" : editor?.isSelection ? "selection" : "file";
    const chip = editor && button(editor.label, glyph, () => this.want(!withContext), "chip");
    if (chip) {
      chip.ariaPressed = String(withContext);
      chip.title = withContext ? "Goes along. Click to leave it out." : "Click to send it along.";
    }
    refill(this.root, [
      chip,
      ...this.images.map((image) =>
        element(
          "span",
          "pasted",
          thumbnail(image),
          button("Remove image", "close", () => this.remove(image)),
        ),
      ),
    ]);
  }
}
