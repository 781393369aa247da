import { formatDuration, LONGEST_TIMER_MS } from '../../../schema/units';
import type { Healthcheck, Service } from '../../analysis/resolved';
import { abortable, withSignals } from '../../system/async';
import type { Progress } from '../runtime/progress';
import type { ReadyService, ServiceDriver } from '../runtime/services';
import { TaskEnd } from '../runtime/task-end';

export function healthcheckOf({ form }: Service): Healthcheck | undefined {
  if (form.type === 'container' && form.options?.completes) return undefined;
  return 'healthcheck' in form ? form.healthcheck : undefined;
}

/** Waits until a service is ready, and holds it to its healthcheck's timeout from the moment that it runs. */
export async function untilHealthy(
  driver: ServiceDriver,
  service: Service,
  { signal, activity }: Progress,
  /** Resolves when a `log` check has passed. The runtime makes all others. */
  logged?: Promise<void>,
): Promise<ReadyService> {
  const check = healthcheckOf(service);
  const late = new AbortController();
  let timer: NodeJS.Timeout | undefined;
  let lastSaid = '';
  function onRunning(): void {
    if (!check || timer) return;
    activity('waiting for its healthcheck');
    const what = `${failureOf(check)} within ${formatDuration(check.timeoutMs)}`;
    const timeUp = () => late.abort(new TaskEnd('failed', lastSaid ? `${what}, and last said: ${lastSaid}` : what));
    timer = setTimeout(timeUp, Math.min(check.timeoutMs, LONGEST_TIMER_MS));
  }
  function onUnhealthy(output: string): void {
    lastSaid = output.split('\n').at(-1) || lastSaid;
  }
  try {
    return await withSignals([signal, late.signal], async (either) => {
      const ready = await driver.untilReady({ signal: either, onRunning, onUnhealthy });
      const cause = logged && (await abortable(Promise.race([logged, ready.crashed ?? logged]), either));
      if (cause) throw new TaskEnd('failed', `it ${cause}`);
      return ready;
    });
  } finally {
    clearTimeout(timer);
  }
}

function failureOf(check: Healthcheck): string {
  if ('command' in check) return `its healthcheck \`${check.shown ?? check.command.join(' ')}\` did not pass`;
  if ('isOfImage' in check) return "its image's healthcheck did not pass";
  if ('log' in check) return `it did not print "${check.log}"`;
  // The port and the path may hold values from outside the build file, which are not shown.
  return check.path ? 'its "http" healthcheck did not pass' : 'its port did not accept a connection';
}
