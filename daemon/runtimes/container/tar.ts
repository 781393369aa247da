import { createHash } from 'node:crypto';
import fs from 'node:fs';
import path from 'node:path';
import { Readable } from 'node:stream';
import { pipeline } from 'node:stream/promises';
import { type Extract, extract, type Header, type Pack, pack } from 'tar-stream';
import { TaskEnd } from '../../engine/runtime/task-end';
import { ignore } from '../../system/async';
import { decodePath, hasRawBytes, raw } from '../../system/file-names';
import { inFolderOf, isAbsent } from '../../system/files';
import { SMALL_FILE_BYTES, sha256 } from '../../system/hash';
import { isOverdue, yieldToEventLoop } from '../../system/pace';
import type { FileEntry } from '../../workspace/scan/snapshot';

export interface UserIds {
  uid: number;
  gid: number;
}

/** Packs items under their container paths. Returns what each really held, since a file may change after the look. */
export async function writeTar(
  file: string,
  items: Map<string, FileEntry>,
  owner: UserIds,
): Promise<Map<string, string>> {
  const archive = pack();
  const fd = inFolderOf(file, () => fs.openSync(file, 'w', 0o600));
  const written = pipeline(archive, fs.createWriteStream(file, { fd }));
  written.catch(ignore);
  const contents = new Map<string, string>();
  try {
    for (const [containerPath, item] of [...items].sort(([a], [b]) => (a < b ? -1 : 1))) {
      if (hasRawBytes(containerPath + (item.kind === 'link' ? item.content : '')))
        throw new TaskEnd(
          'failed',
          `${item.path} has a name that is not UTF-8, which cannot be sent to an image build or a remote mount. Rename or exclude it`,
        );
      if (isOverdue()) await yieldToEventLoop();
      const content = await addItem(archive, item, {
        name: containerPath.slice(1),
        mode: modeInContainer(item),
        ...owner,
      });
      if (content !== undefined) contents.set(containerPath, content);
    }
    archive.finalize();
  } catch (error) {
    archive.destroy(error as Error);
  }
  await written;
  return contents;
}

/** A folder stays writable, or its content could be neither unpacked nor removed. */
export function modeInContainer({ kind, mode }: FileEntry): number {
  if (kind === 'link') return 0o777;
  // Windows has no executable bit to tell scripts by.
  return (mode & 0o777) | (kind === 'folder' ? 0o700 : 0) | (process.platform === 'win32' ? 0o111 : 0);
}

async function addItem(
  archive: Pack,
  item: FileEntry,
  header: Partial<Header> & { name: string },
): Promise<string | undefined> {
  const add = (more: Partial<Header>, data: Buffer = Buffer.alloc(0)) =>
    new Promise<void>((resolve, reject) =>
      archive.entry({ ...header, ...more }, data, (error) => (error ? reject(error) : resolve())),
    );
  if (item.kind !== 'file') {
    await add(item.kind === 'link' ? { type: 'symlink', linkname: item.content } : { type: 'directory' });
    return item.content;
  }
  let fd: number;
  try {
    fd = fs.openSync(raw(item.path), 'r');
  } catch (error) {
    if (isAbsent(error)) return undefined;
    throw error;
  }
  const { size, mtime } = fs.fstatSync(fd);
  if (size < SMALL_FILE_BYTES) {
    const data = fs.readFileSync(fd);
    fs.closeSync(fd);
    await add({ mtime }, data);
    return sha256(data);
  }
  return copyHashing(fs.createReadStream(item.path, { fd, end: size - 1 }), archive.entry({ ...header, size, mtime }));
}

/** Names are read as bytes, except those of an extended header, which the library decodes itself. */
export function extractor(): Extract {
  return extract({ filenameEncoding: 'latin1' } as Parameters<typeof extract>[0]);
}

function fromLatin1(name: string): string {
  return /[\u0100-\uffff]/.test(name) ? name : decodePath(Buffer.from(name, 'latin1'));
}

export interface Unpacked {
  content: string;
  size: number;
  staged?: string;
}

/** Unpacks into numbered files: no name from the archive is ever used as a path. Results are by container path. */
export async function unpack(archive: Extract, staging: string): Promise<Map<string, Unpacked>> {
  fs.mkdirSync(staging, { recursive: true, mode: 0o700 });
  const unpacked = new Map<string, Unpacked>();
  const absolute = (name: string) => path.posix.resolve('/', fromLatin1(name));
  for await (const member of archive) {
    const { name, type, linkname, size = 0 } = member.header;
    const staged = path.join(staging, String(unpacked.size));
    const original = type === 'link' ? unpacked.get(absolute(linkname ?? '')) : undefined;
    if (type === 'file') {
      unpacked.set(absolute(name), {
        staged,
        size,
        content: await stage(member as AsyncIterable<Buffer>, size, staged),
      });
      continue;
    }
    if (original?.staged) await fs.promises.copyFile(original.staged, staged);
    if (original) unpacked.set(absolute(name), { ...original, staged: original.staged && staged });
    if (type === 'symlink') unpacked.set(absolute(name), { content: fromLatin1(linkname ?? ''), size: 0 });
    member.resume();
  }
  return unpacked;
}

async function stage(member: AsyncIterable<Buffer>, size: number, file: string): Promise<string> {
  if (size >= SMALL_FILE_BYTES)
    return copyHashing(Readable.from(member, { objectMode: false }), fs.createWriteStream(file));
  const chunks: Buffer[] = [];
  for await (const chunk of member) chunks.push(chunk);
  const data = Buffer.concat(chunks);
  fs.writeFileSync(file, data);
  return sha256(data);
}

async function copyHashing(source: Readable, target: NodeJS.WritableStream): Promise<string> {
  const hash = createHash('sha256');
  await pipeline(
    source,
    async function* (chunks: AsyncIterable<Buffer>) {
      for await (const chunk of chunks) {
        hash.update(chunk);
        yield chunk;
      }
    },
    target,
  );
  return hash.digest('hex');
}
