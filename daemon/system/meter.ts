import { formatSize, plural } from '../../schema/units';

/** Work that ends sooner is not worth a word. */
const QUIET_MS = 400;
const UPDATE_MS = 200;
/** Making a file takes about as long as copying this much. */
const KIB_A_FILE = 32;

/** Who hears how far some work has come. An empty text says that it has ended. */
export interface Listener {
  activity(text: string): void;
  /** Stops the work between two files. */
  signal?: AbortSignal;
}

/** How much of some work on files is done. Any thread can add to it. */
export type Count = Int32Array;

export interface Meter {
  count: Count;
  files: number;
  bytes: number;
  signal?: AbortSignal;
}

export function advance(count: Count, { files = 0, bytes = 0 }): void {
  Atomics.add(count, 0, files * KIB_A_FILE + Math.round(bytes / 1024));
}

/** For an event such as `data`. */
export function advanceBy({ count }: Meter): (chunk: { length: number }) => void {
  return ({ length }) => advance(count, { bytes: length });
}

export function amountOf(items: Iterable<{ size: number }>): { files: number; bytes: number } {
  const amount = { files: 0, bytes: 0 };
  for (const { size } of items) {
    amount.files++;
    amount.bytes += size;
  }
  return amount;
}

/** While `work` takes long, says something like "restoring 900 files (40% of 12 MiB)". It may set the amount later. */
export async function metered<T>(
  listener: Listener | undefined,
  verb: string,
  { files = 0, bytes = 0 },
  work: (meter: Meter) => Promise<T>,
): Promise<T> {
  const meter = { count: new Int32Array(new SharedArrayBuffer(4)), files, bytes, signal: listener?.signal };
  if (!listener) return work(meter);
  const startedAt = performance.now();
  let hasSpoken = false;
  const timer = setInterval(() => {
    if (performance.now() - startedAt < QUIET_MS) return;
    hasSpoken = true;
    listener.activity(textOf(verb, meter));
  }, UPDATE_MS);
  try {
    return await work(meter);
  } finally {
    clearInterval(timer);
    if (hasSpoken) listener.activity('');
  }
}

function textOf(verb: string, { count, files, bytes }: Meter): string {
  const what = files ? `${verb} ${plural(files, 'file')}` : verb;
  if (!files && !bytes) return what;
  const percent = Math.min(100, Math.floor((100 * Atomics.load(count, 0)) / (files * KIB_A_FILE + bytes / 1024)));
  return `${what} (${percent}%${bytes ? ` of ${formatSize(bytes)}` : ''})`;
}
