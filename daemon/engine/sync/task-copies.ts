import { containerPathOf } from '../../analysis/paths';
import type { FileEntry } from '../../workspace/scan/snapshot';
import type { Copies } from '../runtime/copies';
import type { PlaceFiles } from '../runtime/places';

/**
 * Lets watches change a running task's files, until the function that it returns is called. That adds what they have
 * sent to `sent`, where the later entry counts, so that none of it comes back as an edit of the task's.
 */
export function offerCopies(
  files: PlaceFiles,
  sent: FileEntry[],
  audience: { offerCopies(copies: Copies): void },
): () => void {
  const { copy, mounts } = files.goLive();
  const running = new AbortController();
  audience.offerCopies({ ended: running.signal, mounts, current: () => [copy] });
  return () => {
    running.abort();
    for (const [target, item] of copy.held) if (target === containerPathOf(item.path)) sent.push(item);
  };
}
