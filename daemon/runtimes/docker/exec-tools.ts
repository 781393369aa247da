import type { Container } from 'dockerode';
import { TaskEnd } from '../../engine/runtime/task-end';
import type { Tools } from '../container/tools';
import { runExec } from './exec';

/** An exec of root's for each script, so that a service's container holds no process of Swage's between them. */
export function toolsIn(container: Container): Tools {
  return {
    prefix: '',
    async run(script, { input, ...io }) {
      const fed = input ? `head -c ${input.bytes} | {\n${script}\n}` : script;
      // The service's own PATH may lead nowhere.
      const Cmd = ['/bin/sh', '-c', `PATH=/usr/bin:/bin:$PATH; ${fed}`];
      const { code, text } = await runExec(
        container,
        { Cmd, User: '0', WorkingDir: '/' },
        { ...io, input: input?.data },
      );
      if (code !== 0)
        throw new TaskEnd('failed', `copying files to or from the container failed: ${text || `exit code ${code}`}`);
    },
  };
}
