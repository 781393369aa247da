import path from 'node:path';
import type { Caller } from '../../schema/protocol';

/** In kubectl's order: the named file, else those in `KUBECONFIG`, else the one in the home folder. */
export function kubeconfigFiles(named: string | undefined, { env, home }: Pick<Caller, 'env' | 'home'>): string[] {
  return named ? [named] : (env.KUBECONFIG || path.join(home, '.kube', 'config')).split(path.delimiter).filter(Boolean);
}
