import path from 'node:path';
import { Readable } from 'node:stream';
import { pack } from 'tar-stream';
import { containerPathOf } from '../../analysis/paths';
import { hasRawBytes } from '../../system/file-names';
import { isOverdue, yieldToEventLoop } from '../../system/pace';
import type { FileEntry } from '../../workspace/scan/snapshot';
import { addItem, modeInContainer, type UserIds } from './tar';

/** The library gives three pieces for each file, and each would be a write of its own. */
const PIECE_BYTES = 512 * 1024;

export interface TreeContent {
  /** The tree's own folder first, and parents before their children. */
  items: readonly FileEntry[];
  /** Host paths that an overlay is to hide in the layers below. */
  hidden: string[];
}

export function canPack({ path: hostPath, kind, content }: FileEntry): boolean {
  return !hasRawBytes(hostPath) && !(kind === 'link' && hasRawBytes(content));
}

/** An archive of the items at their container paths. It fails if a file does not hold what its item says. */
export function packTree({ items, hidden }: TreeContent, owner: UserIds, onPacked: (count: number) => void): Readable {
  const archive = pack();
  const nameOf = (hostPath: string) => containerPathOf(hostPath).slice(1);
  const fill = async () => {
    const steps = path.posix.dirname(nameOf(items[0]?.path ?? '')).split('/');
    for (const index of steps.keys())
      archive.entry({ name: steps.slice(0, index + 1).join('/'), type: 'directory', mode: 0o755, ...owner });
    for (const [index, item] of items.entries()) {
      if (isOverdue()) {
        onPacked(index);
        await yieldToEventLoop();
      }
      const content = await addItem(archive, item, { name: nameOf(item.path), mode: modeInContainer(item), ...owner });
      if (content !== item.content) throw new Error(`${item.path} changed while it was being sent`);
    }
    for (const hostPath of hidden)
      archive.entry({ name: nameOf(hostPath), type: 'character-device', devmajor: 0, devminor: 0 });
    archive.finalize();
  };
  fill().catch((error) => archive.destroy(error));
  return Readable.from(inLargePieces(archive as AsyncIterable<Buffer>), { objectMode: false });
}

async function* inLargePieces(chunks: AsyncIterable<Buffer>): AsyncGenerator<Buffer> {
  let held: Buffer[] = [];
  let bytes = 0;
  for await (const chunk of chunks) {
    held.push(chunk);
    bytes += chunk.length;
    if (bytes < PIECE_BYTES) continue;
    yield Buffer.concat(held, bytes);
    [held, bytes] = [[], 0];
  }
  yield Buffer.concat(held, bytes);
}
