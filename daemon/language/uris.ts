import fs from 'node:fs';
import path from 'node:path';
import { fileURLToPath, pathToFileURL } from 'node:url';
import type { Location, Range } from 'vscode-languageserver';
import type { Model } from '../analysis/model';
import { isWithin } from '../analysis/paths';
import type { Span } from '../analysis/problem';
import { fileOf, positionAt } from '../analysis/text/positions';

/** Between the editor's names for files and the real paths that the analysis uses; a folder may be opened through a link. */
export class Uris {
  readonly #byPath = new Map<string, string>();
  readonly #linkedFolders = new Map<string, string>();

  pathOf(uri: string): string | undefined {
    if (!uri.startsWith('file:')) return undefined;
    const given = fileURLToPath(uri);
    const real = path.join(realFolder(path.dirname(given)), path.basename(given));
    this.#byPath.set(real, uri);
    return real;
  }

  folderOf(uri: string): string | undefined {
    if (!uri.startsWith('file:')) return undefined;
    const real = realFolder(fileURLToPath(uri));
    this.#linkedFolders.set(real, fileURLToPath(uri));
    return real;
  }

  uriOf(file: string): string {
    const opened = this.#byPath.get(file);
    if (opened) return opened;
    const [real, given] = [...this.#linkedFolders].find(([folder]) => isWithin(folder, file)) ?? [];
    return pathToFileURL(real && given ? path.join(given, path.relative(real, file)) : file).href;
  }

  locationOf(model: Model, at: Span): Location {
    return { uri: this.uriOf(at.file), range: rangeOf(model, at) };
  }
}

export function rangeOf(model: Model, at: Span): Range {
  const file = fileOf(model, at);
  return { start: positionAt(file, at.start), end: positionAt(file, at.end) };
}

function realFolder(folder: string): string {
  return fs.existsSync(folder) ? fs.realpathSync.native(folder) : folder;
}
