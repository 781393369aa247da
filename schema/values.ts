import * as z from 'zod';
import { CPUS, cpuCores, DURATION, durationMs, SIZE, sizeBytes } from './units';

/** What a text stands for. The editor offers values by it. */
export type Role =
  'task' | 'service' | 'path' | 'build-file' | 'image' | 'context' | 'label' | 'cache' | 'pool' | 'cluster';
export const roles = z.registry<{ role: Role }>();

/** Keys that are read for hammerkit's sake and do nothing here, so the editor does not offer them. */
export const hiddenKeys = z.registry();
export function hidden<Schema extends z.ZodType>(schema: Schema): Schema {
  hiddenKeys.add(schema);
  return schema;
}

/** Any scalar, taken as it was typed: `1.10` stays `1.10`. */
export const text = () => z.string().meta({ type: ['string', 'number', 'boolean'] });
export const name = () => text().min(1, 'must not be empty');
export const nameOf = (role: Role) => name().register(roles, { role });
export const textMap = () => z.record(z.string(), text());

export const variableName = z.string().regex(/^[^=\0]+$/, 'must not be empty or hold "="');
export const variables = () => z.record(variableName, text());
export const labels = () => textMap().register(roles, { role: 'label' });

export const duration = () =>
  text()
    .regex(DURATION, 'must be a duration such as 30s or 1h30m')
    .refine((value) => durationMs(value) > 0, 'must be longer than zero');
export const size = () => text().regex(SIZE, 'must be a size such as 512Mi or 2Gi');

const amounts = {
  cpus: text()
    .regex(CPUS, 'must be a number of cores such as 2, 0.5 or 500m')
    .refine((value) => cpuCores(value) >= 0.01, 'must be at least 10m')
    .optional()
    .describe('Cores: `2`, `0.5` or `500m`.'),
  memory: size()
    .refine((value) => sizeBytes(value) >= 6 * 2 ** 20, 'must be at least 6Mi')
    .optional()
    .describe('Memory: `512Mi` or `2Gi`.'),
};

export const resources = z
  .strictObject({
    ...amounts,
    requests: z.strictObject(amounts).optional().describe('What is reserved for the container.'),
    limits: z.strictObject(amounts).optional().describe('What the container may use at most.'),
  })
  .describe('CPU and memory of the container. `cpus` and `memory` set request and limit at once.');
