import { randomUUID } from 'node:crypto';
import type { V1Pod } from '@kubernetes/client-node';
import { UserError } from '../../../../schema/errors';
import type { Attachment, AttachRequest } from '../../../engine/runtime/places';
import { ignore, withSignals } from '../../../system/async';
import { logFailure } from '../../../system/cleanup';
import { BEST_SHELL, hangUpScript, markedCommand } from '../../container/scripts';
import { exec, runToEnd } from '../client/channels';
import type { Cluster } from '../client/cluster';
import { toldToEnd } from './command-end';
import { MAIN } from './pod-spec';
import { EXPORTS_ANNOTATION, WORKDIR_ANNOTATION } from './pod-status';

/** Exec takes neither a directory nor variables. */
const ENTER = '[ -z "$1" ] || cd "$1"; [ -z "$2" ] || export TERM="$2"; shift 2; exec "$@"';

export async function attach(
  cluster: Cluster,
  podName: string,
  container: string,
  asked: AttachRequest,
  { leavesBackground = false } = {},
): Promise<Attachment> {
  const { command, terminal, output, errors } = asked;
  const { api } = cluster;
  const podPath = cluster.path('pods', podName);
  const pod = await api.call<V1Pod>(podPath);
  const mark = randomUUID();
  const noted = (key: string) => (container === MAIN && pod.metadata?.annotations?.[key]) || '';
  const entered = [
    '/bin/sh',
    '-c',
    noted(EXPORTS_ANNOTATION) + ENTER,
    'sh',
    noted(WORKDIR_ANNOTATION),
    terminal ? 'xterm-256color' : '',
    ...(command.length ? command : BEST_SHELL),
  ];
  const told = leavesBackground && !terminal ? toldToEnd(entered, asked) : undefined;
  const request = {
    podPath,
    container,
    command: markedCommand(mark, told?.command ?? entered),
    hasInput: true,
    tty: terminal !== undefined,
    onOutput: told?.onOutput ?? output,
    onError: told?.onError ?? errors,
  };
  const running = await exec(api, request);
  if (terminal) running.resize(terminal);
  let hasEnded = false;
  const exitCode = (told?.exitCode(running.exitCode) ?? running.exitCode).then(
    (code) => {
      hasEnded = true;
      running.channels.close();
      return code;
    },
    (error) => Promise.reject(new UserError(error.message)),
  );
  exitCode.catch(ignore);
  return {
    ...running,
    exitCode,
    async close(options) {
      // Closing the socket alone would leave the command running.
      const hangUp = { podPath, container, command: ['/bin/sh', '-c', hangUpScript(mark, options)] };
      if (!hasEnded)
        await withSignals([5000], (signal) => runToEnd(api, hangUp, { signal })).catch(logFailure('hanging up'));
      running.channels.close();
    },
  };
}
