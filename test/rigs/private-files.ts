import fs from 'node:fs';
import path from 'node:path';
import type { CollectedFile, PlaceFiles, Tree } from '../../daemon/engine/runtime/places';
import { sha256 } from '../../daemon/system/hash';
import type { FileEntry } from '../../daemon/workspace/scan/snapshot';
import { tempFolder } from './files';

type Held = [item: FileEntry, data: Buffer | undefined][];

const read = (items: readonly FileEntry[]): Held =>
  items.map((item) => [item, item.kind === 'file' ? fs.readFileSync(item.path) : undefined]);

/** Places that work in a folder of their own. Like an engine, it reads a tree from the host once for each digest. */
export function sharingEngine() {
  const trees = new Map<string, Held>();
  const counts = { sent: 0, shared: 0 };

  function open(shared: readonly Tree[]): { root: string; files: PlaceFiles } {
    const root = tempFolder();
    function put(held: Held): void {
      for (const [item, data] of held) {
        fs.mkdirSync(root + (data ? path.dirname(item.path) : item.path), { recursive: true });
        if (data) fs.writeFileSync(root + item.path, data, { mode: item.mode });
      }
    }
    for (const tree of shared) {
      const key = tree.path + tree.digest;
      counts[trees.has(key) ? 'shared' : 'sent']++;
      if (!trees.has(key)) trees.set(key, read(tree.items));
      put(trees.get(key));
    }
    const files: PlaceFiles = {
      shared,
      isMounted: () => false,
      async syncIn(items) {
        put(read(items));
        for (const item of items) if (item.kind === 'file') fs.utimesSync(root + item.path, 0, 0);
      },
      collect: async ({ wants }) =>
        fs.readdirSync(root, { recursive: true }).flatMap((name): CollectedFile[] => {
          const [hostPath, staged] = [`/${name}`, `${root}/${name}`];
          const stats = fs.statSync(staged);
          const { mode, size, mtimeMs } = stats;
          if (!wants(hostPath, stats.isFile() ? 'file' : 'folder')) return [];
          if (!stats.isFile()) return [{ path: hostPath, kind: 'folder', content: '', mode, size }];
          const content = sha256(fs.readFileSync(staged));
          return [{ path: hostPath, kind: 'file', content, mode, size, staged, isWritten: mtimeMs > 0 }];
        }),
      goLive() {
        throw new Error('this place has no live copy');
      },
    };
    return { root, files };
  }
  return { open, counts };
}
