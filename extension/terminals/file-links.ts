// Containers see files at their host paths, so a path that a task prints needs only the task's directory.
import fs from 'node:fs';
import path from 'node:path';
import * as vscode from 'vscode';
import type { Project } from '../project';
import type { LogTerminals } from './log-terminals';

/** `src/a.ts`, `src/a.ts:3:14` or `src/a.ts(3,14)` */
const PLACE = /([^\s"'`:()<>|[\],]+\.\w+)(?:[:(](\d+)(?:[:,](\d+))?\)?)?/g;
// biome-ignore lint/suspicious/noControlCharactersInRegex: compilers colour the path.
const LEADING_PATH = /^((?:\x1b\[[\d;]*m)*)([^\s:()\x1b]{1,300}\.\w+)(?=(?:\x1b\[[\d;]*m)*[:(])/gm;
const LONGEST_LINE = 1000;

interface FileLink extends vscode.TerminalLink {
  uri: vscode.Uri;
  position: vscode.Position;
}

export function linkProvider(terminals: LogTerminals): vscode.TerminalLinkProvider<FileLink> {
  return {
    provideTerminalLinks({ terminal, line }) {
      const pty = terminals.ptyOf(terminal);
      if (!pty) return [];
      const task = pty.task ?? /^(.*?) *\| /.exec(line)?.[1];
      return [...line.slice(0, LONGEST_LINE).matchAll(PLACE)].flatMap(
        ({ 0: whole, 1: written = '', 2: row = 1, 3: column = 1, index }) => {
          const file = findFile(pty.project, task, written);
          const position = new vscode.Position(Math.max(0, Number(row) - 1), Math.max(0, Number(column) - 1));
          return file
            ? { startIndex: index, length: whole.length, tooltip: 'Open file', uri: pty.project.uriOf(file), position }
            : [];
        },
      );
    },
    handleTerminalLink: ({ uri, position }) =>
      void vscode.window.showTextDocument(uri, { selection: new vscode.Range(position, position) }),
  };
}

/** Problem matchers read paths as relative to the workspace folder, so a path that starts a line is made so. */
export function relativeToFolder(text: string, project: Project, task: string, folder: string): string {
  return text.replace(LEADING_PATH, (whole, colour, written) => {
    const file = findFile(project, task, written);
    return file ? colour + path.relative(folder, project.uriOf(file).fsPath) : whole;
  });
}

function findFile({ listing, directory }: Project, task: string | undefined, written: string): string | undefined {
  const base =
    [...(listing?.tasks ?? []), ...(listing?.services ?? [])].find(({ name }) => name === task)?.directory ?? directory;
  // In a container, C:\ is /c/.
  const onHost = process.platform === 'win32' ? written.replace(/^\/([a-z])\//, '$1:/') : written;
  return [base, directory]
    .map((folder) => path.resolve(folder, onHost))
    .find((file) => fs.existsSync(file) && fs.statSync(file).isFile());
}
