import * as z from 'zod';
import { name, nameOf, resources, size, text, textMap } from './values';

export const target = z.strictObject({
  key: name().describe('A node label, or the key of a taint.'),
  value: text().optional().describe('Its value. Without one, any value matches.'),
  mode: z
    .enum(['required', 'preferred', 'accepted'])
    .optional()
    .describe('`required` (the default) and `preferred` set node affinity; `accepted` tolerates a taint.'),
});

/** Where and how a pod runs. An environment sets these keys, and a task or service overrides them one by one. */
export const placement = z
  .strictObject({
    resources,
    targets: z.array(target).describe('Kubernetes: nodes that the pod needs, prefers or accepts.'),
    pool: nameOf('pool').describe("Kubernetes: one of the environment's `pools`, added to `targets`."),
    priorityClass: name().describe('Kubernetes: the priority class of the pod.'),
    imagePullSecrets: z.array(name()).describe('Kubernetes: existing Secrets to pull images with.'),
    serviceAccount: name().describe('Kubernetes: the service account of the pod.'),
    serviceAccountToken: z.boolean().describe("Kubernetes: mount the service account's token. Default false."),
    scratch: z
      .strictObject({
        size: size().optional().describe('The most it may hold.'),
        storageClass: name().optional().describe("Take it from this storage class in place of the node's disk."),
        memory: z.boolean().optional().describe('Keep it in memory.'),
      })
      .describe("Kubernetes: the volume that holds a task's files while it runs."),
    claims: z
      .array(
        z.strictObject({
          name: name().describe('The name of the claim.'),
          path: name().describe('Where to mount it.'),
          readOnly: z.boolean().optional().describe('Mount it read-only.'),
        }),
      )
      .describe('Kubernetes: existing volume claims to mount.'),
    podLabels: textMap().describe('Kubernetes: more labels for the pod.'),
    podAnnotations: textMap().describe('Kubernetes: more annotations for the pod.'),
    podSpec: z
      .record(z.string(), z.unknown())
      .describe('Kubernetes: laid over the pod spec last. Containers merge by name; the main one is `main`.'),
    nodeHeap: z.boolean().describe("Size Node's heap to 90% of the memory limit."),
    volumeSize: size().describe('Kubernetes: the size of volume claims. Default `1Gi`.'),
    storageClass: name().describe("Kubernetes: the storage class of volume claims. Default: the cluster's."),
  })
  .partial();

export type Placement = z.infer<typeof placement>;
export type Target = z.infer<typeof target>;
