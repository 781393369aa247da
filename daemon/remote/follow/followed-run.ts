import { gunzipSync } from 'node:zlib';
import { EXIT_NOT_FOUND, UserError } from '../../../schema/errors';
import { groupBy } from '../../../schema/groups';
import type { Request } from '../../../schema/protocol';
import { hasEnded, type LogChunk, type RunRecord } from '../../../schema/reports';
import type { TestResults } from '../../../schema/tests';
import type { LogPiece, RemoteRuntime, Sighting } from '../../engine/runtime/remote';
import { deferred, orTimeout, tryOrUndefined } from '../../system/async';
import { shownRun } from './shown-run';

const LONGEST_READ_WAIT_MS = 30_000;

/** One remote run's record and logs, kept current until it has ended. */
export class FollowedRun {
  readonly #controller = new AbortController();
  readonly #listeners = new Set<(run: RunRecord) => void>();
  readonly #ended = deferred<RunRecord>();
  #change = deferred();
  #sighting: Sighting | undefined;
  #record: RunRecord | undefined;
  #logs = new Map<string, LogPiece[]>();

  private constructor(
    readonly runtime: RemoteRuntime,
    readonly id: string,
  ) {}

  static async open(runtime: RemoteRuntime, id: string): Promise<FollowedRun> {
    const followed = new FollowedRun(runtime, id);
    try {
      await runtime.follow(id, (...args) => followed.#take(...args), followed.#controller.signal);
      if (!followed.#sighting || followed.#sighting.expiresAt <= Date.now())
        throw new UserError(`the namespace ${runtime.namespace} has no run "${id}"`, { exitCode: EXIT_NOT_FOUND });
      return followed;
    } catch (error) {
      followed.close();
      throw error;
    }
  }

  get record(): RunRecord {
    return this.#record as RunRecord;
  }

  get sighting(): Sighting {
    return this.#sighting as Sighting;
  }

  get ended(): Promise<RunRecord> {
    return this.#ended.promise;
  }

  get isListenedTo(): boolean {
    return this.#listeners.size > 0;
  }

  /** Each update is the whole record. */
  subscribe(listener: (run: RunRecord) => void): () => void {
    this.#listeners.add(listener);
    return () => this.#listeners.delete(listener);
  }

  async readLog({ log, offset, limit, wait }: Request<'log.read'>): Promise<LogChunk> {
    const name = log.slice(this.id.length + 1);
    const start = offset < 0 ? Math.max(0, this.#sizeOf(name) + offset) : offset;
    const isGrowing = () => !hasEnded(this.record.phase) && !this.sighting.endedLogs.includes(name);
    if (wait && isGrowing() && start >= this.#sizeOf(name)) await orTimeout(LONGEST_READ_WAIT_MS, this.#change.promise);
    const size = this.#sizeOf(name);
    const piece = this.#logs.get(name)?.find((each) => each.offset + each.length > start);
    if (!piece) return { offset: start, data: '', size, ended: !isGrowing() };
    const from = Math.max(start, piece.offset);
    return {
      offset: from,
      data: bytesOf(piece)
        .subarray(from - piece.offset)
        .subarray(0, limit)
        .toString('base64'),
      size,
      ended: false,
    };
  }

  /** They travel as a log does. */
  tests(id: string): TestResults {
    const pieces = this.#logs.get(id.slice(this.id.length + 1)) ?? [];
    const results = tryOrUndefined(() => JSON.parse(Buffer.concat(pieces.map(bytesOf)).toString()));
    if (!Array.isArray(results?.tests))
      throw new UserError('its tests were too many to keep. Fetch its reports', { exitCode: EXIT_NOT_FOUND });
    return results;
  }

  close(): void {
    this.#controller.abort();
  }

  #sizeOf(name: string): number {
    return (this.#logs.get(name) ?? []).reduce((size, { offset, length }) => Math.max(size, offset + length), 0);
  }

  #take(seen: Sighting | undefined, pieces: LogPiece[], trouble?: string): void {
    // A record that is deleted in mid-run will say no more.
    const sighting =
      seen ??
      (this.#sighting && {
        ...this.#sighting,
        isAbandoned: true,
        verdict: { phase: 'unknown' as const, error: 'its record was deleted', at: Date.now() },
      });
    if (!sighting) return;
    if (seen)
      this.#logs = groupBy(
        pieces.toSorted((a, b) => a.offset - b.offset),
        ({ log }) => [log],
      );
    const [before, shown] = [this.#record, shownRun(sighting)];
    const isInDoubt = trouble && !hasEnded(shown.phase);
    const record = isInDoubt && shown.remote ? { ...shown, remote: { ...shown.remote, trouble } } : shown;
    [this.#sighting, this.#record] = [sighting, record];
    if (JSON.stringify(record) !== JSON.stringify(before)) for (const listener of this.#listeners) listener(record);
    this.#change.resolve();
    this.#change = deferred();
    if (!hasEnded(record.phase)) return;
    this.close();
    this.#ended.resolve(record);
  }
}

function bytesOf({ data, length }: LogPiece): Buffer {
  return gunzipSync(Buffer.from(data, 'base64'), { maxOutputLength: length });
}
