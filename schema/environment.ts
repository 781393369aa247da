import * as z from 'zod';
import { placement, target } from './placement';
import { duration, name, nameOf, resources, size } from './values';

const route = {
  host: name().describe('The host name to answer for.'),
  service: nameOf('service').describe('The service that gets the requests.'),
  servicePort: z.int().min(1).max(65535).optional().describe("Default: the service's first container port."),
  path: name().optional().describe('A path prefix. Default `/`.'),
  gatewayNamespace: name().optional().describe('The namespace of the gateway.'),
};
const gateway = name().describe('The gateway to attach to.');

const ingress = z.strictObject({
  ...route,
  kind: z.enum(['ingress', 'httproute']).optional().describe('The kind of object to write. Default `ingress`.'),
  gateway: gateway.optional(),
});

const worker = z
  .strictObject({
    image: nameOf('image').describe('A Node image, of version 20 or later, with `sh` and `tar`. Default `node:20`.'),
    resources,
    timeout: duration().describe('How long a run may take, its wait included. Default `6h`.'),
    retention: duration().describe("How long a run's record and logs are kept. Default `7d`."),
    storeSize: size().describe("The size of the claim for the namespace's sources and results. Default `10Gi`."),
    passEnv: z.array(name()).describe("The starter's variables that it gets, such as a shared cache's credentials."),
  })
  .partial();

export const cluster = z.strictObject({
  context: nameOf('context').describe('The kubeconfig context.'),
  namespace: name().optional().describe("Default: the context's, else `default`."),
  namespacePerWorkspace: z.boolean().optional().describe('Use a namespace of its own for each checkout.'),
  kubeconfig: nameOf('path').optional().describe('Default: `KUBECONFIG`, else `~/.kube/config`.'),
  ingresses: z.array(ingress).optional().describe('Ingresses, written when their service starts.'),
  httpRoutes: z
    .array(z.strictObject({ ...route, gateway }))
    .optional()
    .describe('Gateway API routes, written when their service starts.'),
  networkPolicy: z.enum(['enforced']).optional().describe('Accepted; enforcement is proven before each task.'),
  pools: z.record(z.string(), z.array(target)).optional().describe('Named lists of `targets`.'),
  hostImage: nameOf('image').optional().describe('In a remote run, the image for tasks that have none.'),
  worker: worker.optional().describe('The pod that carries out a remote run.'),
  ...placement.shape,
});

export const environment = z.union([
  z.strictObject({
    docker: z
      .strictObject({ host: name().optional().describe('The engine, written like `DOCKER_HOST`.') })
      .optional()
      .describe('Run containers on a Docker engine.'),
    kubernetes: cluster.optional().describe('Run containers on a Kubernetes cluster.'),
  }),
  cluster,
]);

export type ClusterDefinition = z.infer<typeof cluster>;
export type Route = z.infer<typeof ingress>;
