// Containers see files at their host paths, so a path that a task prints needs only the folder that it was printed in.
import fs from 'node:fs';
import path from 'node:path';
import { stripVTControlCharacters } from 'node:util';
import { type PrintedPlace, placesIn } from '../../schema/printed-places';
import type { Listing } from '../../schema/reports';

/** The folders that a path may be relative to, the likeliest first. */
export function foldersFor(
  { listing, directory }: { listing?: Listing; directory: string },
  task: string | undefined,
  commandFolder: string,
): string[] {
  const isNamed = ({ name }: { name: string }) => name === task;
  const base = (listing?.tasks.find(isNamed) ?? listing?.services.find(isNamed))?.directory ?? directory;
  return [...new Set([path.resolve(base, commandFolder), base, directory])];
}

export function filesIn(line: string, folders: string[]): Generator<PrintedPlace> {
  return placesIn(line, (written) => {
    // In a container, C:\ is /c/.
    const onHost = process.platform === 'win32' ? written.replace(/^\/([a-z])\//, '$1:/') : written;
    return folders
      .map((folder) => path.resolve(folder, onHost))
      .find((file) => fs.existsSync(file) && fs.statSync(file).isFile());
  });
}

/** Problem matchers read paths as relative to the workspace folder, so a place that starts a line is given so. */
export function withLeadingPath(line: string, folders: string[], shownAs: (file: string) => string): string {
  const leading = /^\S.{0,300}?\.[a-z]\w*(?=[:(]\d)/i.exec(stripVTControlCharacters(line.slice(0, 1000)))?.[0];
  const [place] = leading ? filesIn(leading, folders) : [];
  return leading && place?.start === 0 && place.end === leading.length
    ? line.replace(leading, () => shownAs(place.file))
    : line;
}
