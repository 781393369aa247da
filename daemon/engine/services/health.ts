import { formatDuration, LONGEST_TIMER_MS } from '../../../schema/units';
import type { Service } from '../../analysis/resolved';
import { withSignals } from '../../system/async';
import type { Progress } from '../runtime/progress';
import type { ReadyService, ServiceDriver } from '../runtime/services';
import { TaskEnd } from '../runtime/task-end';

/** Waits until a service is ready, and holds it to its healthcheck's timeout from the moment that it runs. */
export async function untilHealthy(
  driver: ServiceDriver,
  { form }: Service,
  { signal, activity }: Progress,
): Promise<ReadyService> {
  const check = form.type === 'container' ? form.healthcheck : undefined;
  const late = new AbortController();
  let timer: NodeJS.Timeout | undefined;
  let lastSaid = '';
  function onRunning(): void {
    if (!check || timer) return;
    activity('waiting for its healthcheck');
    const what = `its healthcheck \`${check.command.join(' ')}\` did not pass within ${formatDuration(check.timeoutMs)}`;
    const timeUp = () => late.abort(new TaskEnd('failed', lastSaid ? `${what}, and last said: ${lastSaid}` : what));
    timer = setTimeout(timeUp, Math.min(check.timeoutMs, LONGEST_TIMER_MS));
  }
  function onUnhealthy(output: string): void {
    lastSaid = output.split('\n').at(-1) || lastSaid;
  }
  try {
    return await withSignals([signal, late.signal], (either) =>
      driver.untilReady({ signal: either, onRunning, onUnhealthy }),
    );
  } finally {
    clearTimeout(timer);
  }
}
