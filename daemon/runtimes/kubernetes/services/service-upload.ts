import { Writable } from 'node:stream';
import type { V1Pod } from '@kubernetes/client-node';
import type { Progress } from '../../../engine/runtime/progress';
import { quoteForShell } from '../../../system/quote';
import type { MirroredFiles } from '../../container/mirror';
import type { Tools } from '../../container/tools';
import type { Cluster } from '../client/cluster';
import { CLOSED_CLAIM } from '../pods/claims';
import { helperMirror } from '../pods/helper-tools';
import { MARKS, type ServiceParts } from './service-objects';

/** Fills a service's claim through the helper of `pod`. */
export async function uploadSources(
  cluster: Cluster,
  { spec, files }: ServiceParts,
  pod: V1Pod,
  progress: Progress,
): Promise<{ tools: Tools; uploaded: MirroredFiles }> {
  const mirror = helperMirror(cluster, pod, files.roots);
  const { tools } = mirror.options;
  // The node makes these folders as root with the volume's own mode, which may shut out the image's user.
  const roots = files.helperMounts.map(({ mountPath }) => quoteForShell(mountPath)).join(' ');
  const open = `chmod 777 ${roots} 2>/dev/null; [ -w ${MARKS} ] || { echo ${quoteForShell(CLOSED_CLAIM)} >&2; exit 1; }`;
  await cluster.api.retry(() => tools.run(open, quietly(progress.signal)), progress.signal);
  const extras = { mounts: files.copied, itemsAt: spec.itemsAt };
  const uploaded = mirror.filesFor(files.layout, extras);
  await uploaded.syncIn(await spec.items(), progress);
  return { tools, uploaded };
}

/** Lets the service's pods go on from their init container. */
export function markUploaded(tools: Tools, { revision }: ServiceParts, signal: AbortSignal): Promise<void> {
  return tools.run(`rm -f ${MARKS}/*; : >${MARKS}/${revision}`, quietly(signal));
}

function quietly(signal: AbortSignal) {
  return { output: new Writable({ write: (_, __, done) => done() }), signal };
}
