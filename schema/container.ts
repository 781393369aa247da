import * as z from 'zod';
import { name, size, textMap } from './values';

/** How a service's container is set up. */
export const containerOptions = z
  .strictObject({
    user: name().describe("`user` or `user:group`, in place of the image's."),
    hostNames: z
      .array(name())
      .describe("Names by which the file's other services with `hostNames` reach it, even without `needs`."),
    hostname: name().describe('Docker: what the container calls itself.'),
    extraHosts: z.array(name()).describe('More entries for `/etc/hosts`, as `name:address`.'),
    tmpfs: z.array(name()).describe('Folders of the container that are kept in memory.'),
    shmSize: size().describe('The size of `/dev/shm`.'),
    readOnly: z.boolean().describe('It may write only to its mounts, volumes and `tmpfs`.'),
    capDrop: z.array(name()).describe('Linux capabilities to take from the container.'),
    noNewPrivileges: z.boolean().describe('Its processes cannot gain privileges, as through setuid.'),
    initProcess: z.boolean().describe('Docker: `false` makes its program the first process. Default true.'),
    openStdin: z.boolean().describe('Keep its input open, for a program that ends without one.'),
    stopSignal: name().describe("Docker: the signal that asks it to end. Default: the image's."),
    containerLabels: textMap().describe('Docker: more labels for the container.'),
    completes: z.boolean().describe('It runs to its end, like a migration, and is ready once it has exited with 0.'),
  })
  .partial();

export type ContainerOptions = z.infer<typeof containerOptions>;
