import { narrow, narrowing } from '../affected';
import { environment, tasks } from '../inputs';
import { READ_ONLY, tool } from '../tool';

export const projectTools = [
  tool({
    name: 'list',
    description: 'Lists the tasks, services and environments of the build file.',
    annotations: READ_ONLY,
    input: narrowing,
    async act(input, context) {
      const { affected, only } = await narrow(context, input);
      const listing = await context.call('project.list', { caller: context.caller(), status: true });
      const brief = ({ name, description, image, deps, needs }: (typeof listing)['tasks' | 'services'][number]) => ({
        name,
        description,
        image,
        deps,
        needs,
      });
      return {
        affected,
        tasks: listing.tasks
          .filter(({ name }) => only?.includes(name) ?? true)
          .map((task) => ({
            ...brief(task),
            runner: task.runner,
            state: task.status?.state,
            status: task.status?.text,
          })),
        services: listing.services.map(brief),
        environments: listing.environments,
        errors: listing.diagnostics.filter(({ severity }) => severity === 'error'),
      };
    },
  }),
  tool({
    name: 'validate',
    description: 'Reports every problem of the build files, with its place.',
    annotations: READ_ONLY,
    input: {},
    act: (_, { call, caller }) => call('project.validate', { caller: caller() }),
  }),
  tool({
    name: 'explain',
    description: 'Says whether tasks and their deps would run, and why. Runs nothing.',
    annotations: READ_ONLY,
    input: { tasks, environment, ...narrowing },
    async act(input, context) {
      const { affected, only } = await narrow(context, input);
      const caller = context.caller(input.environment);
      const explained = await context.call('project.explain', { caller, names: input.tasks, only });
      const { tasks: listed } = await context.call('project.list', { caller });
      const remote = listed.find(({ name, runner }) => runner && explained.tasks.some((task) => task.name === name));
      const note =
        remote &&
        `This is for a run on this machine. ${remote.name} has the runner "${remote.runner}", whose cache may differ.`;
      return { ...explained, affected, note };
    },
  }),
];
