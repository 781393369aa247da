// A pod's exec lasts for as long as any process holds its output, such as a server that the command has left in the
// background. So the command's end is told in both of its streams, after all that it has printed.

import { PassThrough } from 'node:stream';
import type { AttachRequest } from '../../../engine/runtime/places';
import { deferred, orTimeout } from '../../../system/async';
import { newMark, splitAtExits } from '../../container/exit-marks';

/** For what such processes still print. Docker waits as long. */
const LATE_OUTPUT_MS = 2000;
const TELL_END = 'mark=$1; shift; "$@"; code=$?; echo "$mark$code"; echo "$mark$code" >&2; exit $code';

export function toldToEnd(command: string[], { output, errors = output }: AttachRequest) {
  const mark = newMark();
  const [out, err] = [reader(mark, output), reader(mark, errors)];
  return {
    command: ['/bin/sh', '-c', TELL_END, 'sh', mark, ...command],
    onOutput: out.take,
    onError: err.take,
    /** `ofExec` settles when nothing holds the output any more. */
    async exitCode(ofExec: Promise<number>): Promise<number> {
      const told = Promise.all([out.code, err.code]).then(
        async ([code]) => (await orTimeout(LATE_OUTPUT_MS, ofExec)) ?? code,
      );
      return Promise.race([ofExec, told]).finally(() => Promise.all([out.end(), err.end()]));
    },
  };
}

function reader(mark: string, output: AttachRequest['output']) {
  const [chunks, code] = [new PassThrough({ objectMode: true }), deferred<number>()];
  const passed = (async () => {
    for await (const piece of splitAtExits(chunks, mark))
      if (typeof piece === 'number') code.resolve(piece);
      else void output(piece);
  })();
  return {
    code: code.promise,
    take: (data: Buffer) => void (chunks.writableEnded || chunks.write({ data })),
    end(): Promise<void> {
      chunks.end();
      return passed;
    },
  };
}
