// The commit that `--affected` compares with.
import { UserError } from '../../../schema/errors';
import { ignore } from '../../system/async';
import { readJson } from '../../system/files';
import type { Git } from '../../system/git';

export interface Base {
  /** As the user would name it. */
  ref: string;
  /** Where HEAD has left it. */
  commit: string;
}

interface ActionsEvent {
  ref?: string;
  before?: string;
  repository?: { default_branch?: string };
  pull_request?: { base?: { sha?: string } };
  merge_group?: { base_sha?: string };
}

const DEFAULT_BRANCHES = ['origin/HEAD', 'origin/main', 'origin/master', 'main', 'master'];
const DEEPEN = 'Run "git fetch --unshallow", with the base branch too, or give actions/checkout "fetch-depth: 0".';

export async function findBase(
  git: Git,
  top: string,
  given: string | undefined,
  env: NodeJS.ProcessEnv,
): Promise<Base> {
  const isShallow = (await git.run(top, 'rev-parse', '--is-shallow-repository')) === 'true';
  const cannotTell = (why: string, advice = 'Name another with --base <ref>.') =>
    new UserError(
      isShallow
        ? `cannot tell what is affected in this shallow clone: ${why}. ${DEEPEN}`
        : `cannot tell what is affected: ${why}. ${advice}`,
    );
  const head = await git.commitOf(top, 'HEAD');
  if (!head) throw cannotTell('the repository has no commit', 'Make one first.');
  // A checkout in CI has the remote's branches, and none of its own by those names.
  const candidates = given === undefined ? (ofActions(env) ?? DEFAULT_BRANCHES) : [given, `origin/${given}`];
  for (const ref of candidates) {
    const tip = await git.commitOf(top, ref);
    if (!tip) continue;
    if (isShallow && given === undefined && tip === head) throw cannotTell(`${ref} is the commit that is checked out`);
    const commit = await git.run(top, 'merge-base', tip, head).catch(ignore);
    if (commit) return { ref, commit };
    throw cannotTell(`${ref} and HEAD have no commit in common`);
  }
  throw cannotTell(
    candidates === DEFAULT_BRANCHES ? 'it has no main or master branch' : `the base "${candidates[0]}" is not here`,
  );
}

/** A push to another branch is compared with the default one, since the push before it may have failed. */
function ofActions({ GITHUB_ACTIONS, GITHUB_BASE_REF, GITHUB_EVENT_PATH }: NodeJS.ProcessEnv): string[] | undefined {
  if (GITHUB_ACTIONS !== 'true') return undefined;
  const event = (GITHUB_EVENT_PATH && readJson<ActionsEvent>(GITHUB_EVENT_PATH)) || {};
  const main = event.repository?.default_branch;
  const ofChange = [
    GITHUB_BASE_REF && `origin/${GITHUB_BASE_REF}`,
    event.pull_request?.base?.sha,
    event.merge_group?.base_sha,
    (!main || event.ref === `refs/heads/${main}`) && event.before,
  ].filter((ref): ref is string => !!ref);
  return ofChange.length ? ofChange : main ? [`origin/${main}`] : undefined;
}
