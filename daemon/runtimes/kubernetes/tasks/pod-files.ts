import type { PlaceFiles } from '../../../engine/runtime/places';
import { aroundTrees, shareableIn } from '../../container/layout';
import type { TaskPod } from './task-pod';

/** The files of a pod's present turn: its trees, and its mirror for all the rest. */
export function podFiles(pod: TaskPod): PlaceFiles {
  const { layout, copied } = pod.files;
  const mounted = [...layout.mounted, ...copied.map(({ containerPath }) => containerPath)];
  const trees = shareableIn({ ...layout, mounted }, pod.spec.trees);
  const rest = pod.mirror.filesFor(aroundTrees(layout, trees), { mounts: copied, itemsAt: pod.spec.itemsAt });
  let shared = trees;
  return {
    ...rest,
    get shared() {
      return shared;
    },
    syncIn: (items, { signal, activity }) =>
      pod.guard(async (each) => {
        const progress = { signal: each, activity };
        await pod.trees.hold(trees, () => rest.syncIn(items, progress), progress);
        // A file that changed on its way is left for the check after the run to find.
        shared = trees.filter((tree) => pod.trees.isExact(tree));
      }, signal),
    collect: (request, { signal, activity }) =>
      pod.guard((each) => rest.collect(request, { signal: each, activity }), signal),
  };
}
