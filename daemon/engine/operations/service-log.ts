import { EXIT_NOT_FOUND, UserError } from '../../../schema/errors';
import type { Workload } from '../../../schema/reports';
import { isTerminalLog } from '../../../schema/terminal';
import { lookUp } from '../../analysis/names';
import type { Runs } from '../../runs/runs';
import { abortable } from '../../system/async';
import type { LogRequest } from '../runtime/runtime';
import type { SecretFetcher } from '../secrets/fetcher';
import { serviceId } from '../services/service-pool';
import { findRunning, type WorkloadUses } from './workloads';

const CHUNK_BYTES = 2 ** 18;

export interface ServiceLog {
  workload?: Workload;
  isTerminal?: boolean;
  read(request: LogRequest): Promise<void>;
}

/** An engine keeps a container's log. That of a service on the host lies with the run that started it. */
export async function findServiceLog(
  uses: WorkloadUses & { secrets: SecretFetcher; runs: Runs },
  written: string,
  signal: AbortSignal,
): Promise<ServiceLog> {
  const { plan, pool, runs, runtimes } = uses;
  const declared = lookUp(plan.model.root, 'service', written).target;
  const name = declared?.name ?? written;
  const onHost = runtimes.host.workloads.running.find((each) => each.name === name);
  const isOfHost = onHost || (declared && plan.work(declared).form.type === 'host');
  const log = isOfHost && pool.handlingOf(serviceId(runtimes.host, name), name)?.log;
  if (log) return { workload: onHost, isTerminal: isTerminalLog(log), read: (request) => copyLog(runs, log, request) };
  const running = isOfHost ? undefined : await findRunning(uses, written, 'service', signal);
  if (!running) throw new UserError(`nothing named "${written}" is running`, { exitCode: EXIT_NOT_FOUND });
  const { runtime, workload } = running;
  return { workload, read: (request) => runtime.workloads.readLog(workload, request) };
}

async function copyLog(runs: Runs, log: string, { follow, output, signal }: LogRequest): Promise<void> {
  for (let offset = 0; ; ) {
    const chunk = await abortable(runs.readLog({ log, offset, limit: CHUNK_BYTES, wait: follow }), signal);
    const data = Buffer.from(chunk.data, 'base64');
    output(data);
    offset = chunk.offset + data.length;
    if (chunk.ended || (!follow && offset >= chunk.size)) return;
  }
}
