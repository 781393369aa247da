// `--affected`: which of the selected tasks a change can reach.
import { UserError } from '../../../schema/errors';
import type { Request } from '../../../schema/protocol';
import type { Affected } from '../../../schema/reports';
import { allDefinitions } from '../../analysis/analyse';
import { edgesOf } from '../../analysis/graph';
import { withoutGroups } from '../../analysis/members';
import type { Definition, Model } from '../../analysis/model';
import { resolve } from '../../analysis/resolve';
import type { Work } from '../../analysis/resolved';
import { shownPath } from '../../analysis/shown';
import { digestsOf } from '../../cache/key';
import { Git } from '../../system/git';
import { findBase } from '../../workspace/changes/base';
import { modelBefore } from '../../workspace/changes/base-model';
import { ChangedSources } from '../../workspace/changes/changed-sources';
import { changesSince } from '../../workspace/changes/changes';
import type { Project } from '../../workspace/project/project';
import type { Plan } from './plan';
import { defaultRequest, planFor } from './requests';

/** Places, and keys that change nothing about a run. */
const IDLE_KEYS = new Set(['at', 'description', 'labels', 'extend', 'reset', 'matrix']);

export async function findAffected(
  project: Project,
  { caller, names, filter, exclude, base: given }: Request<'project.affected'>,
  signal: AbortSignal,
): Promise<Affected> {
  const plan = planFor(project.model(), { ...defaultRequest(caller), names, filter, exclude });
  const git = new Git(caller.env, signal);
  const top = await git.topOf(plan.workspace).catch(({ message }) => {
    throw new UserError(`--affected needs a git repository: ${message}`);
  });
  const base = await findBase(git, top, given, caller.env);
  const changes = await changesSince(git, top, base.commit);
  const reasons = await reasonsOf(plan, new ChangedSources(changes), await modelBefore(project, changes));
  const tasks = withoutGroups(plan.targets.map(({ definition }) => definition)).flatMap((task) => {
    const reason = reasons.get(task);
    return reason ? { name: task.name, reason } : [];
  });
  return { base: base.ref, commit: base.commit, tasks };
}

/** For all that is affected, the change that reaches it. */
async function reasonsOf(plan: Plan, sources: ChangedSources, before: Model | undefined) {
  const idOf = ({ kind, name }: Definition) => `${kind} ${name}`;
  const earlier = new Map(before && allDefinitions(before).map((definition) => [idOf(definition), definition]));

  const ownReasonOf = async (work: Work): Promise<string | undefined> => {
    // Nothing says what such a task reads.
    const isBlind = work.kind === 'task' && !work.isGroup && !work.sources.includes.length;
    const change = isBlind ? sources.firstWithin(work.directory) : await sources.firstOf(work.sources);
    if (change)
      return `${shownPath(work, change.path, plan.workspace)} changed${isBlind ? `, and ${work.name} has no src` : ''}`;
    if (!before) return undefined;
    const old = earlier.get(idOf(work.definition));
    if (!old) return `${work.name} is new`;
    const [was, is] = [resolve(before, old, plan.request.caller), work].map((each) => describe(each, plan.workspace));
    return was === is ? undefined : `the definition of ${work.name} changed`;
  };

  const reasons = new Map<Definition, string | undefined>();
  for (const work of plan.order) {
    const { definition } = work;
    const init = definition.kind === 'service' ? definition.init : undefined;
    const reason =
      (await ownReasonOf(work)) ??
      (init && (await ownReasonOf(plan.work(init.target)))) ??
      edgesOf(definition)
        .map(({ target, isOrderOnly }) => (isOrderOnly ? undefined : reasons.get(target)))
        .find(Boolean);
    reasons.set(definition, reason);
  }
  return reasons;
}

function describe(work: Work, workspace: string): string {
  const { definition } = work;
  const edges = edgesOf(definition).flatMap(({ target, isOrderOnly }) => (isOrderOnly ? [] : target.name));
  const fields = Object.entries(definition.fields).filter(([key]) => !IDLE_KEYS.has(key));
  return JSON.stringify(
    [digestsOf(work, workspace), edges.sort(), fields.sort(([a], [b]) => (a < b ? -1 : 1))],
    (key, value) => (key === 'at' && typeof value === 'object' ? undefined : value),
  );
}
