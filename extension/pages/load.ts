import * as vscode from 'vscode';

/** Loads one of our pages into a webview. `body` is fixed markup: a page gets its data by message only. */
export function loadPage(webview: vscode.Webview, extensionUri: vscode.Uri, name: string, body: string): void {
  const local = (file: string) => vscode.Uri.joinPath(extensionUri, file);
  const uri = (file: string) => webview.asWebviewUri(local(file));
  webview.options = { enableScripts: true, localResourceRoots: ['dist', 'extension/media'].map(local) };
  webview.html = `<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src ${webview.cspSource}; script-src ${webview.cspSource}">
<link rel="stylesheet" href="${uri('extension/media/page.css')}">
<link rel="stylesheet" href="${uri(`extension/media/${name}.css`)}">
</head>
<body>
${body}
<script src="${uri(`dist/${name}.js`)}"></script>
</body>
</html>`;
}
