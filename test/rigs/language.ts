import { spawn } from 'node:child_process';
import path from 'node:path';
import { fileURLToPath, pathToFileURL } from 'node:url';
import { onTestFinished } from 'vitest';
import { createProtocolConnection, StreamMessageReader, StreamMessageWriter } from 'vscode-languageserver/node';
import { TextDocument } from 'vscode-languageserver-textdocument';
import { CLI, project, until } from './project';

/** `swage lsp` on a project, driven through the real protocol. In a text, `‸` marks the cursor. */
export async function languageServer(files: Record<string, string>, options = {}) {
  const p = project(files, options);
  const child = spawn(process.execPath, [CLI, 'lsp'], { cwd: p.dir, env: p.env, stdio: ['pipe', 'pipe', 'inherit'] });
  const connection = createProtocolConnection(
    new StreamMessageReader(child.stdout),
    new StreamMessageWriter(child.stdin),
  );
  const uriOf = (file: string) => pathToFileURL(path.join(p.dir, file)).href;
  const fileOf = (uri: string) => path.relative(p.dir, fileURLToPath(uri));
  const published = new Map();
  const buffers = new Map<string, { text: string; version: number }>();
  connection.onNotification(
    'textDocument/publishDiagnostics',
    (params) => void published.set(fileOf(params.uri), params),
  );
  connection.listen();
  onTestFinished(() => {
    connection.dispose();
    child.kill();
  });
  const capabilities = { textDocument: { completion: { completionItem: { snippetSupport: true } } } };
  await connection.sendRequest('initialize', {
    processId: null,
    rootUri: uriOf(''),
    capabilities,
    ...options.initialize,
  });
  await connection.sendNotification('initialized', {});

  const textOf = (file: string) => buffers.get(file)?.text ?? p.read(file);
  const documentOf = (file: string) => TextDocument.create('', 'yaml', 0, textOf(file));

  /** Sets a buffer without saving it, and gives the parameters for a request at its cursor. */
  function type(marked: string, file = 'swage.yaml') {
    const [text, uri, version] = [marked.replace('‸', ''), uriOf(file), (buffers.get(file)?.version ?? 0) + 1];
    if (version === 1)
      connection.sendNotification('textDocument/didOpen', { textDocument: { uri, languageId: 'yaml', version, text } });
    else
      connection.sendNotification('textDocument/didChange', {
        textDocument: { uri, version },
        contentChanges: [{ text }],
      });
    buffers.set(file, { text, version });
    const position = documentOf(file).positionAt(Math.max(0, marked.indexOf('‸')));
    return {
      textDocument: { uri },
      position,
      range: { start: position, end: position },
      context: { diagnostics: [], includeDeclaration: true },
    };
  }
  const ask = (method: string, marked: string, more = {}, file = 'swage.yaml') =>
    connection.sendRequest(`textDocument/${method}`, { ...type(marked, file), ...more });

  return {
    p,
    connection,
    published,
    type,
    ask,
    /** Those of the buffer as it is now. */
    diagnostics: async (file = 'swage.yaml') =>
      (await until(() => published.get(file)?.version === buffers.get(file)?.version && published.get(file)))
        .diagnostics,
    /** The files that a workspace edit changes, as they would be. */
    applied: ({ changes }) =>
      Object.fromEntries(
        Object.entries(changes).map(([uri, edits]) => [
          fileOf(uri),
          TextDocument.applyEdits(documentOf(fileOf(uri)), edits),
        ]),
      ),
    /** `file:line text` */
    shown: ({ uri, range }) => `${fileOf(uri)}:${range.start.line + 1} ${documentOf(fileOf(uri)).getText(range)}`,
    uriOf,
  };
}
