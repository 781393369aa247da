import { UserError } from '../../schema/errors';
import type { RunRecord } from '../../schema/reports';
import { formatSize } from '../../schema/units';
import type { Connection } from './connection';

interface FollowOptions {
  /** Negative counts from the end. */
  offset?: number;
  /** False stops at what has been written so far. */
  wait?: boolean;
  /** A reader that falls further behind than this many bytes skips to the newest output. */
  mostBehind?: number;
  /** For piped data: missing bytes are an error, and are not replaced by a note. */
  isWhole?: boolean;
  signal?: AbortSignal;
}

/** A log's bytes. The next chunk is asked for only when the last was taken, so a slow reader costs the daemon nothing. */
export async function* readLog(
  connection: Connection,
  log: string,
  { offset = 0, wait = true, mostBehind = Infinity, isWhole = false, signal }: FollowOptions = {},
): AsyncGenerator<Buffer> {
  let position = offset;
  while (!signal?.aborted) {
    const chunk = await connection.call('log.read', { log, offset: position, wait });
    const data = Buffer.from(chunk.data, 'base64');
    if (signal?.aborted) return;
    if (position >= 0 && chunk.offset > position) {
      const gap = `${formatSize(chunk.offset - position)} of output were dropped`;
      if (isWhole)
        throw new UserError(`${gap}, because they were read too late or the disk is full. The output is incomplete.`);
      yield Buffer.from(`\n[${gap}]\n`);
    }
    if (data.length) yield data;
    else if (chunk.ended || !wait) return;
    position = chunk.offset + data.length;
    if (chunk.size - position > mostBehind) {
      const skipped = chunk.size - position - Math.floor(mostBehind / 8);
      yield Buffer.from(`\n[skipped ${formatSize(skipped)} to keep up; "swage logs" prints it]\n`);
      position += skipped;
    }
  }
}

/** An update holds only the tasks that changed; this makes the whole record again. */
export function mergeUpdate(previous: RunRecord | undefined, update: RunRecord): RunRecord {
  const tasks = new Map([...(previous?.tasks ?? []), ...update.tasks].map((task) => [task.name, task]));
  return { ...update, tasks: [...tasks.values()] };
}
