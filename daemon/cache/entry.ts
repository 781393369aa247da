import { sha256 } from '../system/hash';

const FORMAT = 1;
export const SHA256 = /^[0-9a-f]{64}$/;

/** One stored result. The files' bytes are blobs, named by their hash. */
export interface Entry {
  key: string;
  task: string;
  /** The task's identity, which unlike its name tells projects apart. */
  identity: string;
  createdAt: number;
  /** False for a result built over leftovers, or with secrets. */
  shareable: boolean;
  outputs: StoredFile[];
}

export interface StoredFile {
  /** Relative to the task directory, with forward slashes. */
  path: string;
  kind: 'file' | 'link' | 'folder';
  /** A file's SHA-256, a link's target, or nothing. */
  content: string;
  mode: number;
  size: number;
}

export function encodeEntry(entry: Entry): string {
  const body = JSON.stringify(entry);
  return `{"version":${FORMAT},"checksum":"${sha256(body)}","entry":${body}}`;
}

/** Undefined for anything but a whole entry of a known format. */
export function decodeEntry(text: string): Entry | undefined {
  try {
    const { version, checksum, entry } = JSON.parse(text) as { version: number; checksum: string; entry: Entry };
    const isWhole = version === FORMAT && checksum === sha256(JSON.stringify(entry));
    return isWhole && SHA256.test(entry.key) && entry.outputs.every(isStoredItem) ? entry : undefined;
  } catch {
    return undefined;
  }
}

function isStoredItem({ path, kind, content, mode, size }: StoredFile): boolean {
  const hasContent =
    kind === 'file' ? SHA256.test(content) : kind === 'folder' || (kind === 'link' && content.length > 0);
  return hasContent && typeof path === 'string' && Number.isInteger(mode) && Number.isInteger(size);
}

/** Sizes by hash. */
export function blobsOf(entry: Entry): Map<string, number> {
  return new Map(entry.outputs.filter(({ kind }) => kind === 'file').map(({ content, size }) => [content, size]));
}
