const NEWLINE = 10;
/** The server's have a fixed width, so they sort as text. */
const STAMP = /^\d{4}-\d\d-\d\dT[\d:.]+(?:Z|[+-]\d\d:\d\d) /;
const LONGEST_STAMP = 36;
const GAP = '[lines may be missing here: the log was rotated or the container restarted]\n';

/** Strips the timestamps from readings of one log, and drops what an earlier reading has passed on. It holds no line. */
export class LogLines {
  /** Of the last line that was passed on; a reading can start there. */
  time = '';
  /** How much has been passed on of the lines with that time. */
  #bytes = 0;
  #isMidLine = false;

  constructor(readonly output: (data: Uint8Array) => void) {}

  /** Returns what takes the chunks of a new reading. With `isSequel`, it is known to begin where the last one ended. */
  reading({ isSequel = false } = {}): (chunk: Buffer) => void {
    const resumedAt = this.time;
    let toSkip = this.#bytes;
    let hasMetLast = !resumedAt || isSequel;
    let head: Buffer = Buffer.alloc(0);
    /** Of the current line: undefined until its start has come, and empty for a complaint of the node's own. */
    let time: string | undefined;

    const fresh = (piece: Buffer, at: string): Buffer[] => {
      if (!at || at < resumedAt) return [];
      const skipped = at === resumedAt ? Math.min(toSkip, piece.length) : 0;
      toSkip -= skipped;
      const gap = hasMetLast || at === resumedAt ? [] : [Buffer.from(this.#isMidLine ? `\n${GAP}` : GAP)];
      hasMetLast = true;
      if (skipped === piece.length) return gap;
      this.#bytes = (at === this.time ? this.#bytes : 0) + piece.length - skipped;
      this.#isMidLine = piece.at(-1) !== NEWLINE;
      this.time = at;
      return [...gap, piece.subarray(skipped)];
    };

    return (chunk) => {
      const passed: Buffer[] = [];
      let rest = head.length ? Buffer.concat([head, chunk]) : chunk;
      while (rest.length) {
        const end = rest.indexOf(NEWLINE) + 1;
        let piece = rest.subarray(0, end || rest.length);
        if (time === undefined) {
          const [stamp = ''] = STAMP.exec(piece.toString('latin1', 0, LONGEST_STAMP)) ?? [];
          if (!stamp && !end && piece.length < LONGEST_STAMP) break;
          time = stamp.trimEnd();
          piece = piece.subarray(stamp.length);
        }
        passed.push(...fresh(piece, time));
        rest = rest.subarray(end || rest.length);
        if (end) time = undefined;
      }
      head = rest;
      if (passed.length) this.output(Buffer.concat(passed));
    };
  }
}
