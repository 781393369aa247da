import * as z from 'zod';
import { environment, seconds } from '../inputs';
import { startRun } from '../records';
import { READ_ONLY, tool } from '../tool';

const services = z.array(z.string()).min(1).optional().describe('Service names, as `list` gives them. Default: all.');

export const serviceTools = [
  tool({
    name: 'services',
    description: 'Says how each service and release stands on its engine now, with its ports.',
    annotations: READ_ONLY,
    input: { environment },
    async act(input, { call, caller }) {
      const report = await call('services.status', { caller: caller(input.environment) });
      return { services: report.services, troubles: report.troubles };
    },
  }),
  tool({
    name: 'up',
    description:
      'Starts services with what they need, and leaves them running until `down`. A start that takes longer than the wait goes on; ask `status`.',
    input: {
      services,
      environment,
      profiles: z.array(z.string()).optional().describe('Compose profiles whose services start too.'),
      waitSeconds: seconds(50),
    },
    act: ({ services: names, profiles, ...input }, context) =>
      startRun(context, { caller: context.caller(input.environment), up: true, names, profiles }, input.waitSeconds),
  }),
  tool({
    name: 'down',
    description: 'Stops the services that `up` started, also those that the user did. Their volumes stay.',
    input: { services, environment },
    act: (input, { call, caller }) =>
      call('services.down', { caller: caller(input.environment), names: input.services }),
  }),
  tool({
    name: 'ps',
    description: "Lists the project's containers and pods, and the services that are not stopped.",
    annotations: READ_ONLY,
    input: { environment },
    async act(input, { call, caller }) {
      const request = { caller: caller(input.environment) };
      const [listed, report] = await Promise.all([call('workloads.list', request), call('services.status', request)]);
      const live = report.services.filter(({ state }) => state !== 'stopped');
      return { workloads: listed.workloads, services: live, troubles: report.troubles };
    },
  }),
];
