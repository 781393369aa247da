import { randomUUID } from 'node:crypto';
import type { Container } from 'dockerode';
import type { Attachment, AttachRequest } from '../../engine/runtime/places';
import { ignore, orTimeout } from '../../system/async';
import { logFailure } from '../../system/cleanup';
import { BEST_SHELL, hangUpScript, markedCommand } from '../container/scripts';
import { frames, runExec, startExec } from './exec';
import { withSecrets } from './secrets';

const CHECK_MS = 500;
/** More than the engine and the connection buffer. */
const LAST_BYTES = 8 * 2 ** 20;

export async function attach(
  container: Container,
  { command, terminal, output, errors = output }: AttachRequest,
): Promise<Attachment> {
  const mark = randomUUID();
  const { Env } = (await container.inspect()).Config;
  const { stream, exitCode, isRunning, resize } = await startExec(container, {
    Cmd: markedCommand(mark, withSecrets(command.length ? command : BEST_SHELL, Env ?? [])),
    Tty: terminal !== undefined,
    AttachStdin: true,
    Env: terminal ? ['TERM=xterm-256color'] : [],
  });
  if (terminal) await resize(terminal).catch(ignore);
  const pass = paced(isRunning);
  let hasEnded = false;
  const ended = (async () => {
    if (terminal) for await (const data of stream) await pass(output, data);
    else for await (const { isError, data } of frames(stream)) await pass(isError ? errors : output, data);
    hasEnded = true;
    return exitCode();
  })();
  ended.catch(ignore);
  return {
    exitCode: ended,
    write: (data) => new Promise((resolve) => stream.write(data, () => resolve())),
    endInput: () => void stream.end(),
    resize: (size) => void resize(size).catch(ignore),
    async close(options) {
      // Closing the stream alone would leave the command running.
      if (!hasEnded)
        await runExec(container, { Cmd: ['/bin/sh', '-c', hangUpScript(mark, options)] }).catch(
          logFailure('hanging up'),
        );
      stream.destroy();
    },
  };
}

/** Waits for the reader, but not once the command has ended: two seconds later, the engine drops what was not taken. */
function paced(isRunning: () => Promise<boolean>): (output: AttachRequest['output'], data: Buffer) => Promise<void> {
  let unpacedBytes = 0;
  let checkAt = 0;
  return async (output, data) => {
    const room = output(data)?.then(() => true);
    unpacedBytes -= data.length;
    while (room && unpacedBytes <= 0) {
      if (Date.now() >= checkAt) {
        checkAt = Date.now() + CHECK_MS;
        // An engine may not answer during those seconds.
        if (!(await orTimeout(CHECK_MS, isRunning().catch(ignore)))) unpacedBytes = LAST_BYTES;
      } else if (await orTimeout(checkAt - Date.now(), room)) return;
    }
  };
}
