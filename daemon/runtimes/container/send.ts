import fs from 'node:fs';
import { formatSize, plural } from '../../../schema/units';
import type { Progress } from '../../engine/runtime/progress';
import { newStagingPath } from '../../system/staging';
import type { FileEntry } from '../../workspace/scan/snapshot';
import { withStandIns } from './stand-ins';
import { type UserIds, writeTar } from './tar';
import { outputOf, type Tools } from './tools';

export interface Destination {
  tools: Tools;
  /** The mount points of the private volumes. */
  roots: string[];
  owner: UserIds;
  stateFolder: string;
}

/**
 * Unpacks items at their container paths, and runs the script that `next` gives for those that were packed. Returns
 * what that prints, and what each item really held, since a file may change after the look.
 */
export async function send(
  { tools, roots, owner, stateFolder }: Destination,
  items: Map<string, FileEntry>,
  next: (sent: string[]) => string,
  { signal, activity }: Progress,
): Promise<{ contents: Map<string, string>; printed: string }> {
  const tarFile = newStagingPath(stateFolder);
  try {
    const { packed, standIns, placing } = withStandIns(items, roots);
    const contents = await writeTar(tarFile, packed, owner);
    for (const [standIn, target] of standIns) {
      const [item, content] = [items.get(target), contents.get(standIn)];
      contents.delete(standIn);
      if (content !== undefined) contents.set(target, item?.kind === 'link' ? item.content : content);
    }
    const { size } = fs.statSync(tarFile);
    activity(
      `sending ${plural([...items.values()].filter(({ kind }) => kind !== 'folder').length, 'file')} (${formatSize(size)})`,
    );
    const script = next([...contents.keys()]);
    const input = { data: fs.createReadStream(tarFile), bytes: size };
    if (placing.length) await outputOf(tools, 'umask 0; tar -xf -', signal, input);
    const printed = await (placing.length
      ? outputOf(tools, [...placing, script].join(' &&\n'), signal)
      : outputOf(tools, `umask 0; tar -xf - && ${script}`, signal, input));
    return { contents, printed };
  } finally {
    fs.rmSync(tarFile, { force: true });
  }
}
