// Each request of the Language Server Protocol, from its parameters to the function that answers it, and back.
import {
  CodeActionKind,
  type Connection,
  type InitializeParams,
  MessageType,
  type Position,
  type ServerCapabilities,
  ShowMessageNotification,
  type TextDocumentIdentifier,
  type TextDocuments,
  type WorkspaceEdit,
} from 'vscode-languageserver';
import { TextDocument } from 'vscode-languageserver-textdocument';
import { asText } from '../../schema/editor-text';
import type { Span } from '../analysis/problem';
import { offsetAt, positionAt } from '../analysis/text/positions';
import { completionsAt } from './completion';
import { differsOnlyOnLine } from './cursor';
import type { Diagnostics } from './diagnostics';
import { type AnalysedDocument, isBuildFile, type SourceDocument } from './document';
import { hoverAt } from './hover';
import { lensesOf } from './lenses';
import type { Live } from './live';
import { documentSymbolsOf, linksOf, workspaceSymbolsOf } from './outline';
import type { Projects } from './projects';
import { fixesFor } from './quick-fixes';
import { type Rename, refuseFixedName, rename } from './rename';
import { touches } from './scalar-context';
import { isDeclaration, occurrenceAt, occurrencesAt, occurrencesOf } from './symbols';
import { rangeOf, type Uris } from './uris';
import { declarationsOf, variableAt } from './variables';

export const CAPABILITIES: ServerCapabilities = {
  completionProvider: { triggerCharacters: ['$', '/', '[', '{'] },
  hoverProvider: true,
  definitionProvider: true,
  referencesProvider: true,
  renameProvider: { prepareProvider: true },
  documentSymbolProvider: true,
  workspaceSymbolProvider: true,
  documentLinkProvider: {},
  codeActionProvider: { codeActionKinds: [CodeActionKind.QuickFix] },
  codeLensProvider: {},
};

/** What the features read of the server. */
interface ServerState {
  connection: Connection;
  client: InitializeParams;
  isOurExtension: boolean;
  uris: Uris;
  documents: TextDocuments<TextDocument>;
  projects: Projects;
  diagnostics: Diagnostics;
  ready: Promise<void>;
  folders: Set<string>;
  imported(uri: string): Promise<SourceDocument | undefined>;
  draftOf(uri: string, line: number): AnalysedDocument | undefined;
  analysed(uri: string, options?: { beforeEdit: boolean }): Promise<AnalysedDocument | undefined>;
}

export function addFeatures(server: ServerState, live: Live): void {
  const { connection, uris, projects, diagnostics } = server;

  /** A file that is not ours gets no answer. */
  const answering =
    <Document extends SourceDocument>(find: (uri: string) => Promise<Document | undefined>) =>
    <Params extends { textDocument: TextDocumentIdentifier; position?: Position }, Result>(
      answer: (document: Document, offset: number, params: Params) => Result,
    ) =>
    async (params: Params): Promise<Awaited<Result> | null> => {
      const document = await find(params.textDocument.uri);
      if (!document) return null;
      return await answer(document, params.position ? offsetAt(document.file, params.position) : 0, params);
    };
  const withDocument = answering((uri) => server.analysed(uri));
  /** An imported file is another tool's, so it gets only the features that change nothing and hide nothing of that tool's. */
  const withAnyDocument = answering(async (uri) => (await server.analysed(uri)) ?? server.imported(uri));
  const workspaceEditOf = (edits: Rename['edits']): WorkspaceEdit => {
    const changes: WorkspaceEdit['changes'] = {};
    for (const { source, edit } of edits) {
      const uri = uris.uriOf(edit.at.file);
      const range = { start: positionAt(source, edit.at.start), end: positionAt(source, edit.at.end) };
      changes[uri] = [...(changes[uri] ?? []), { range, newText: edit.text }];
    }
    return { changes };
  };

  connection.onCompletion(async ({ textDocument: { uri }, position }) => {
    const [earlier, buffer] = [await server.analysed(uri, { beforeEdit: true }), server.documents.get(uri)];
    const canUseEarlier =
      earlier && buffer && differsOnlyOnLine(earlier.file.text, buffer.getText(), buffer.offsetAt(position));
    const document = canUseEarlier ? earlier : ((await server.analysed(uri)) ?? server.draftOf(uri, position.line));
    if (!document) return null;
    const hasSnippets = server.client.capabilities.textDocument?.completion?.completionItem?.snippetSupport ?? false;
    const text = buffer ?? TextDocument.create(uri, 'yaml', 0, document.file.text);
    return completionsAt(document, text, position, { hasSnippets, canReopen: server.isOurExtension });
  });
  connection.onHover(
    withAnyDocument(async (document, offset) => {
      const hover = await hoverAt(document, offset, live);
      if (!hover) return undefined;
      return { contents: { kind: 'markdown', value: hover.markdown }, range: rangeOf(document.model, hover.at) };
    }),
  );
  connection.onDefinition(
    withAnyDocument((document, offset) => {
      return declaredPlacesAt(document, offset).map((at) => uris.locationOf(document.model, at));
    }),
  );
  connection.onReferences(
    withAnyDocument((document, offset, { context }) => {
      return occurrencesOf(occurrencesAt(document, offset), projects.models)
        .filter(({ occurrence }) => context?.includeDeclaration || !isDeclaration(occurrence))
        .map(({ model, occurrence }) => uris.locationOf(model, occurrence.at));
    }),
  );
  connection.onPrepareRename(
    withDocument((document, offset) => {
      const occurrence = occurrenceAt(document, offset);
      if (occurrence) refuseFixedName(occurrence);
      return occurrence && { range: rangeOf(document.model, occurrence.at), placeholder: occurrence.declaration.value };
    }),
  );
  connection.onRenameRequest((params) => {
    // Edits to closed files must be computed from what is on disk now.
    projects.refresh();
    return withDocument((document, offset) => {
      const occurrence = occurrenceAt(document, offset);
      if (!occurrence) return undefined;
      const { edits, warnings } = rename(occurrence, params.newName, projects, [
        ...new Set([...server.folders, document.folder]),
      ]);
      for (const message of warnings)
        void connection.sendNotification(ShowMessageNotification.type, {
          type: MessageType.Warning,
          message: asText(message),
        });
      return workspaceEditOf(edits);
    })(params);
  });
  connection.onCodeAction(
    withDocument(({ models, file }, _, { range }) => {
      const [start, end] = [offsetAt(file, range.start), offsetAt(file, range.end)];
      return diagnostics
        .problemsOf(models)
        .filter(({ problem: { at } }) => at.file === file.path && at.start <= end && start <= at.end)
        .flatMap(({ model, problem }) =>
          fixesFor(model, problem).map(({ title, edits }, index) => ({
            title,
            kind: CodeActionKind.QuickFix,
            isPreferred: index === 0,
            diagnostics: [diagnostics.diagnosticOf(model, problem)],
            edit: workspaceEditOf(edits.map((edit) => ({ source: model.files.get(edit.at.file) ?? file, edit }))),
          })),
        );
    }),
  );
  connection.onDocumentSymbol(withDocument(documentSymbolsOf));
  connection.onDocumentLinks(
    withDocument((document) =>
      linksOf(document).map(({ at, file }) => ({ range: rangeOf(document.model, at), target: uris.uriOf(file) })),
    ),
  );
  connection.onCodeLens(
    withAnyDocument(({ model, file }) => lensesOf(model, file.path, live, { hasTerminals: server.isOurExtension })),
  );
  connection.onWorkspaceSymbol(async ({ query }) => {
    await server.ready;
    return workspaceSymbolsOf(projects.models, query).map(({ model, definition, kind }) => ({
      name: definition.name,
      kind,
      location: uris.locationOf(model, definition.key.at),
    }));
  });
}

function declaredPlacesAt(document: SourceDocument, offset: number): Span[] {
  const declared = new Set(occurrencesAt(document, offset).map(({ declaration }) => declaration.at));
  if (!isBuildFile(document)) return [...declared];
  const variable = variableAt(document, offset);
  if (variable) return declarationsOf(document, variable);
  if (declared.size) return [...declared];
  const linked = linksOf(document).find(({ at }) => touches(at, offset));
  return linked ? [{ file: linked.file, start: 0, end: 0 }] : [];
}
