/**
 * Markdown as elements. They are built from the parser's tokens and never from HTML, so raw HTML,
 * images and links to anything but a web page or a file of the project stay text.
 */

import type { RootContent } from "hast";
import { common, createLowlight } from "lowlight";
import MarkdownIt from "markdown-it";
import type { Token } from "markdown-it";
import { button, element } from "../dom";
import { call } from "./host";
import { fileLink, withFileLinks } from "./links";

const parser = new MarkdownIt({ html: false, linkify: true, breaks: true });
parser.linkify.set({ fuzzyLink: false, fuzzyEmail: false });
const highlighter = createLowlight(common);
const LONGEST_HIGHLIGHTED = 20_000;

export function copyButton(label: string, text: () => string): HTMLElement {
  const made = button(label, "copy", () => {
    void call("copy", text()).then(() => made.classList.add("copied"));
  });
  for (const leaving of ["mouseleave", "blur"])
    made.addEventListener(leaving, () => made.classList.remove("copied"));
  return made;
}

function coloured(node: RootContent): Node | string {
  if (node.type !== "element") return node.type === "text" ? node.value : "";
  const classes = node.properties.className as string[];
  return element("span", classes.join(" "), ...node.children.map(coloured));
}

function codeBlock({ content, info }: Token): HTMLElement {
  const text = content.replace(/\n$/, "");
  const [language = ""] = info.trim().split(/\s/);
  const parts =
    highlighter.registered(language) && text.length < LONGEST_HIGHLIGHTED
      ? highlighter.highlight(language, text).children.map(coloured)
      : [text];
  const code = element("pre", "", element("code", "", ...parts));
  return element(
    "div",
    "code",
    code,
    copyButton("Copy code", () => text),
  );
}

function link(token: Token, children: (Node | string)[]): (Node | string)[] {
  const href = String(token.attrGet("href"));
  if (/^https?:\/\//i.test(href))
    return [Object.assign(element("a", "", ...children), { href, title: href })];
  const target = parser.normalizeLinkText(href);
  return /^[a-z][\w+-]*:(?!\d)/i.test(href)
    ? ["[", ...children, `](${target})`]
    : [fileLink(target, element("span", "", ...children))];
}

function container(token: Token, children: (Node | string)[]): (Node | string)[] {
  if (token.type === "link_open") return link(token, children);
  if (token.hidden) return children;
  const made = document.createElement(token.tag);
  made.append(...children);
  if (made instanceof HTMLOListElement) made.start = Number(token.attrGet("start") ?? 1);
  const alignment = token.attrGet("style");
  if (alignment) made.style.textAlign = String(alignment).replace("text-align:", "");
  return [token.tag === "table" ? element("div", "table", made) : made];
}

function leaf(token: Token, inLink: boolean): (Node | string)[] {
  switch (token.type) {
    case "inline":
      return nodes(token.children ?? []);
    case "fence":
    case "code_block":
      return [codeBlock(token)];
    case "code_inline": {
      const code = element("code", "", token.content);
      return [inLink ? code : fileLink(token.content, code)];
    }
    case "softbreak":
    case "hardbreak":
      return [element("br", "")];
    case "hr":
      return [element("hr", "")];
    case "image":
      return [`![${token.content}](${String(token.attrGet("src"))})`];
    default:
      return inLink ? [token.content] : withFileLinks(token.content);
  }
}

function nodes(tokens: Token[]): (Node | string)[] {
  const top: (Node | string)[] = [];
  const open: { token: Token; children: (Node | string)[] }[] = [];
  for (const token of tokens) {
    if (token.nesting > 0) {
      open.push({ token, children: [] });
      continue;
    }
    const closed = token.nesting < 0 ? open.pop() : undefined;
    const inLink = open.some((each) => each.token.type === "link_open");
    const made = closed ? container(closed.token, closed.children) : leaf(token, inLink);
    (open.at(-1)?.children ?? top).push(...made);
  }
  return top;
}

export const markdown = (text: string): HTMLElement =>
  element("div", "markdown", ...nodes(parser.parse(text, {})));

/** For text that grows. The blocks that are finished stay, and so does a selection in them. */
export function extend(drawn: HTMLElement, text: string): void {
  const blocks = [...markdown(text).children];
  for (const [i, block] of blocks.entries()) {
    const old = drawn.children[i];
    if (!old) drawn.append(block);
    else if (!old.isEqualNode(block)) old.replaceWith(block);
  }
  while (drawn.children.length > blocks.length) drawn.lastElementChild?.remove();
}
