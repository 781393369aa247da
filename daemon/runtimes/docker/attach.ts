import { randomUUID } from 'node:crypto';
import type { Container } from 'dockerode';
import type { Attachment, AttachRequest } from '../../engine/runtime';
import { ignore } from '../../system/async';
import { BEST_SHELL, hangUpScript, markedCommand } from '../container/scripts';
import { frames, runExec, startExec } from './exec';
import { withSecrets } from './secrets';

export async function attach(container: Container, { command, terminal, output }: AttachRequest): Promise<Attachment> {
  const mark = randomUUID();
  const { stream, exitCode, resize } = await startExec(container, {
    Cmd: markedCommand(mark, withSecrets(command.length ? command : BEST_SHELL)),
    Tty: terminal !== undefined,
    AttachStdin: true,
    Env: terminal ? ['TERM=xterm-256color'] : [],
  });
  if (terminal) await resize(terminal).catch(ignore);
  let hasEnded = false;
  const ended = (async () => {
    if (terminal) for await (const data of stream) output(data);
    else for await (const { data } of frames(stream)) output(data);
    hasEnded = true;
    return exitCode();
  })();
  ended.catch(ignore);
  return {
    exitCode: ended,
    write: (data) => new Promise((resolve) => stream.write(data, () => resolve())),
    endInput: () => void stream.end(),
    resize: (size) => void resize(size).catch(ignore),
    async close() {
      // Closing the stream alone would leave the command running.
      if (!hasEnded) await runExec(container, { Cmd: ['/bin/sh', '-c', hangUpScript(mark)] }).catch(ignore);
      stream.destroy();
    },
  };
}
