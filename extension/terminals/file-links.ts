import * as vscode from 'vscode';
import type { LogTerminals } from './log-terminals';
import { filesIn, foldersFor } from './printed-paths';

interface FileLink extends vscode.TerminalLink {
  uri: vscode.Uri;
  position: vscode.Position;
}

export function linkProvider(terminals: LogTerminals): vscode.TerminalLinkProvider<FileLink> {
  return {
    provideTerminalLinks({ terminal, line }) {
      const pty = terminals.ptyOf(terminal);
      if (!pty) return [];
      const prefix = /^(.*?) *\| /.exec(line)?.[1];
      const task = pty.project.listing?.tasks.some(({ name }) => name === prefix) ? prefix : (pty.task ?? prefix);
      return [...filesIn(line, foldersFor(pty.project, task, pty.folders.of(line)))].map((place) => ({
        startIndex: place.start,
        length: place.end - place.start,
        tooltip: 'Open file',
        uri: pty.project.uriOf(place.file),
        position: new vscode.Position((place.line ?? 1) - 1, (place.column ?? 1) - 1),
      }));
    },
    handleTerminalLink: ({ uri, position }) =>
      void vscode.window.showTextDocument(uri, { selection: new vscode.Range(position, position) }),
  };
}
