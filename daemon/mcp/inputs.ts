// Inputs that several tools take.
import * as z from 'zod';

export const environment = z.string().optional().describe('The environment that containers run in.');
export const tasks = z.array(z.string()).min(1).describe('Task names, as `list` gives them. `*` stands for any text.');
export const maxBytes = z
  .int()
  .min(1)
  .max(64 * 1024)
  .default(8192);
export const sandbox = z.string().describe("The sandbox's name.");
export const line = z
  .int()
  .min(1)
  .default(1)
  .describe('The first line to give; `nextLine` of an earlier answer goes on from there.');
export const seconds = (initial: number) => z.number().min(0).max(3600).default(initial);
