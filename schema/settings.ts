import * as z from 'zod';
import { duration, name, size } from './values';

/** The user's own settings, in `settings.yaml` in Swage's home. No build file can change them. */
export const settings = z
  .strictObject({
    cacheSize: size().describe('The most that the local cache holds.'),
    historyRuns: z.int().min(1).describe('How many runs of a workspace are kept.'),
    historySize: size().describe("The most that a workspace's run records and logs hold."),
    trashSize: size().describe('The most that the trash holds.'),
    daemonIdle: duration().describe('How long an unused daemon stays.'),
    stopGrace: duration().describe('How long a stopped task gets before it is killed.'),
    keepFailed: duration().describe('How long `--keep-failed` keeps a container.'),
    sandboxIdle: duration().describe('How long an unused [sandbox](sandboxes.md) lasts.'),
    warmPods: z
      .boolean()
      .describe("Keep a pod or container ready for a task's next run, and a pod for tasks with the same large inputs."),
    warmPodIdle: duration().describe('How long an unused pod or container is kept.'),
    unschedulableWait: duration().describe(
      'How long a pod that no node can take waits for an autoscaler to notice it.',
    ),
    volumeIdle: duration().describe('How long an unused Docker volume of a task or a shared output is kept.'),
    shareFromFiles: z
      .int()
      .min(1)
      .describe("From how many files a dep's output folder is shared by containers. Each 64 KiB counts as one more."),
    proxyImage: name().describe('A Node image, for the proxy that enforces `network` limits.'),
    allowPrivileged: z
      .boolean()
      .describe("Allow `privileged`, `capAdd: [ALL]`, and sharing the node's namespaces through `podSpec`."),
    allowDockerSocket: z.boolean().describe("Allow mounting a container engine's socket, or a folder that holds one."),
    allowCapAdd: z.boolean().describe('Allow `capAdd`, and added capabilities in `podSpec`.'),
    allowHostPaths: z.boolean().describe('Allow containers to see host paths outside the workspace.'),
    helperImage: name().describe('A BusyBox image, for moving files in and out of containers.'),
  })
  .partial();

export type Settings = Required<z.infer<typeof settings>>;

export const DEFAULT_SETTINGS: Settings = {
  cacheSize: '10Gi',
  historyRuns: 200,
  historySize: '1Gi',
  trashSize: '1Gi',
  daemonIdle: '30m',
  stopGrace: '5s',
  keepFailed: '10m',
  sandboxIdle: '8h',
  warmPods: true,
  warmPodIdle: '5m',
  unschedulableWait: '20s',
  volumeIdle: '7d',
  shareFromFiles: 1000,
  proxyImage: 'node:20',
  allowPrivileged: false,
  allowDockerSocket: false,
  allowCapAdd: true,
  allowHostPaths: true,
  helperImage: 'busybox:latest',
};
