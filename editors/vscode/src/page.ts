/** The page of a webview. It holds no text of a run: that arrives in messages, as text nodes. */

import { Uri } from "vscode";
import type { Webview } from "vscode";

export function loadPage(webview: Webview, home: Uri, name: "trace" | "conversation"): void {
  const dist = Uri.joinPath(home, "dist");
  const source = (file: string) => String(webview.asWebviewUri(Uri.joinPath(dist, file)));
  const own = webview.cspSource;
  webview.options = { enableScripts: true, enableForms: false, localResourceRoots: [dist] };
  webview.html = `<!doctype html>
<html lang="en">
  <head>
    <meta charset="utf-8">
    <meta http-equiv="Content-Security-Policy" content="default-src 'none'; script-src ${own}; style-src ${own}; font-src ${own}; img-src data:; base-uri 'none'; form-action 'none'">
    <link rel="stylesheet" href="${source(`${name}.css`)}">
    <title>Shepherd's ${name}</title>
  </head>
  <body><script src="${source(`${name}.js`)}"></script></body>
</html>`;
}
