// The provider of GitHub App tokens, which a build file writes as hammerkit's command.

export const GITHUB_APP_COMMAND = 'github-app-token';

export const KEY_SOURCES = ['GITHUB_APP_KEY_FILE', 'GITHUB_APP_KEY', 'GITHUB_APP_KEY_SECRET'];
export const GITHUB_APP_VARIABLES = ['GITHUB_APP_ID', ...KEY_SOURCES, 'GITHUB_APP_PERMISSIONS', 'GITHUB_API_URL'];

export const ONE_ARGUMENT = `${GITHUB_APP_COMMAND} takes one argument, such as "{{ref}}"`;

/** Only by the bare name: a path says which program is meant. */
export function isGithubApp([program, command]: string[]): boolean {
  return (program === 'hammerkit' || program === 'swage') && command === GITHUB_APP_COMMAND;
}

/** Whose installation it is, and which of its repositories the token is for; or what is wrong. None stands for all. */
export function parseReach(text: string): { owner: string; repositories: string[] } | string {
  const [, owner, list] = /^([\w-]+)(?:\/(.*))?$/.exec(text) ?? [];
  const repositories = list?.split(',') ?? [];
  if (owner && repositories.every((name) => /^(?!\.\.?$)[\w.-]+$/.test(name))) return { owner, repositories };
  return 'a GitHub App token is for "owner/repository", "owner/one,another", or "owner" with all its repositories';
}

/** Or what is wrong. An empty list is refused, since GitHub would take it for all permissions. */
export function parsePermissions(text: string): Record<string, string> | string {
  const pairs = text.split(',').map((each) => /^\s*([a-z_]+)\s*=\s*(read|write|admin)\s*$/.exec(each)?.slice(1));
  if (pairs.every((pair) => pair !== undefined)) return Object.fromEntries(pairs);
  return 'GITHUB_APP_PERMISSIONS must look like "contents=read, pull_requests=write"';
}

/** What is wrong with having just these variables set, if anything. */
export function faultInVariables(names: string[]): string | undefined {
  if (!names.includes('GITHUB_APP_ID')) return 'the "env" of the provider, or of its account, needs GITHUB_APP_ID';
  if (KEY_SOURCES.filter((name) => names.includes(name)).length === 1) return undefined;
  return `the "env" of the provider, or of its account, needs exactly one of ${KEY_SOURCES.join(', ')}`;
}
