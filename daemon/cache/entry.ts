import type { TestCounts } from '../../schema/tests';
import { sha256, sha256OfPieces } from '../system/hash';
import { jsonPieces, LINE_END, linesOf, parsePieces } from '../system/json';

const FORMAT = 2;
export const SHA256 = /^[0-9a-f]{64}$/;

/** One stored result. The files' bytes are blobs, named by their hash. */
export interface Entry {
  key: string;
  task: string;
  /** The task's identity, which unlike its name tells projects apart. */
  identity: string;
  createdAt: number;
  /** False for a result that is good for one checkout alone, or that was made with secrets. */
  shareable: boolean;
  /** What the task wrote. In format 1, all that its outputs held. */
  outputs: StoredFile[];
  /** A digest of each file that the task found in its outputs and left alone. It may have counted on them. */
  found?: string[];
  /** Set if it is good for one checkout alone. Its own `key` then holds that checkout's path too. */
  local?: {
    /** The task's key. */
    key: string;
    /** Set if it may hold leftovers: the `lineage` of the outputs that it was built on. */
    lineage?: string;
    /** Set if it holds its checkout's path: a digest of that. */
    checkout?: string;
  };
  log?: StoredLog;
  /** How long the task ran. */
  tookMs?: number;
  tests?: StoredTests;
  /** Set by `decodeEntry` for format 1. */
  isLegacy?: true;
}

/** The end of what a task printed, masked, as a blob. */
export interface StoredLog {
  content: string;
  size: number;
  /** It was printed to a terminal. */
  isTerminal?: true;
}

/** What a task's reports said, as a blob of `TestResults`. */
export interface StoredTests extends StoredLog {
  counts: TestCounts;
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

/** In pieces. They are made twice, first for the checksum, so that they are never all in memory. */
export function* encodeEntry({ isLegacy, ...entry }: Entry): Generator<string> {
  function* withoutLineEnds() {
    for (const piece of jsonPieces(entry)) if (piece !== LINE_END) yield piece;
  }
  yield headOf(isLegacy ? 1 : FORMAT, sha256OfPieces(withoutLineEnds()));
  yield* jsonPieces(entry);
  yield '}';
}

function headOf(version: number, checksum: string): string {
  return `{"version":${version},"checksum":"${checksum}","entry":`;
}

const HEAD_LENGTH = headOf(FORMAT, sha256('')).length;

/** Undefined for anything but a whole entry of a known format. */
export function decodeEntry(data: Buffer): Entry | undefined {
  try {
    const { version, checksum, entry } = parsePieces(data) as {
      version: number;
      checksum: string;
      entry: Entry;
    };

    const isWhole =
      (version === 1 || version === FORMAT) &&
      (checksum === sha256OfPieces(linesOf(data.subarray(HEAD_LENGTH, -1))) ||
        checksum === sha256(JSON.stringify(entry)));
    const hasBlobs =
      entry.outputs.every(isStoredItem) && [entry.log, entry.tests].every((blob) => !blob || SHA256.test(blob.content));
    if (!isWhole || !SHA256.test(entry.key) || !hasBlobs) return undefined;
    return version === 1 ? { ...entry, isLegacy: true } : entry;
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
export function blobsOf({ outputs, log, tests }: Pick<Entry, 'outputs' | 'log' | 'tests'>): Map<string, number> {
  const sizes = new Map<string, number>();
  for (const { kind, content, size } of outputs) if (kind === 'file') sizes.set(content, size);
  for (const blob of [log, tests]) if (blob) sizes.set(blob.content, blob.size);
  return sizes;
}
