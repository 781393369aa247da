import {
  faultInVariables,
  GITHUB_APP_VARIABLES,
  isGithubApp,
  KEY_SOURCES,
  ONE_ARGUMENT,
  parsePermissions,
  parseReach,
} from '../keys/github-app';
import type { Definition, Model } from '../model';
import { settingOf } from '../names';
import { closest, didYouMean, error, type Problem } from '../problem';
import type { Leaf } from '../text/located';

/** What would keep a definition from getting its GitHub App tokens, as far as the texts tell. */
export function* githubAppProblems(definition: Definition, model: Model): Generator<Problem> {
  const { secrets = [], account: ownAccount } = definition.fields;
  const logins = definition.kind === 'task' ? (definition.fields.build?.login ?? []) : [];
  for (const { from, account } of secrets) yield* problemsOfUse(from, account ?? ownAccount, definition, model);
  for (const { password } of logins) yield* problemsOfUse(password.from, password.account, definition, model);
}

function* problemsOfUse(from: Leaf, accountName: Leaf | undefined, { instance }: Definition, model: Model) {
  const [name = '', ...reference] = from.value.split(':');
  const provider = settingOf(model, instance, 'secretProviders', name)?.fields;
  if (!provider || !isGithubApp(provider.command.map(({ value }) => value))) return;
  const [, command, argument, surplus] = provider.command;
  if (!argument || surplus) yield error('invalid-value', (surplus ?? command ?? from).at, ONE_ARGUMENT);
  else if (!from.value.includes('$')) {
    const reach = parseReach(argument.value.replaceAll('{{ref}}', () => reference.join(':')));
    if (typeof reach === 'string') yield error('invalid-value', from.at, reach);
  }

  const account = settingOf(model, instance, 'secretAccounts', accountName?.value)?.fields;
  const variables = [provider.env, account?.providers?.find(({ key }) => key.value === name)?.value.env].flatMap(
    (env) => env ?? [],
  );
  for (const { key, value } of variables) {
    // A misspelt GITHUB_APP_PERMISSIONS would give a token with all of them.
    const suggestion = GITHUB_APP_VARIABLES.includes(key.value) ? undefined : closest(key.value, GITHUB_APP_VARIABLES);
    if (suggestion)
      yield error('unknown-name', key.at, `the provider does not read ${key.value}.${didYouMean(suggestion)}`, {
        suggestion,
      });
    const isWritten = key.value === 'GITHUB_APP_PERMISSIONS' && !value.value.includes('$');
    const permissions = isWritten && parsePermissions(value.value);
    if (typeof permissions === 'string') yield error('invalid-value', value.at, permissions);
  }
  // Of several sources of the key, all but one may turn out to be empty.
  const names = variables.map(({ key }) => key.value);
  const source = names.find((each) => KEY_SOURCES.includes(each));
  const fault = faultInVariables(names.filter((each) => each === source || !KEY_SOURCES.includes(each)));
  if (fault) yield error('missing-key', from.at, fault);
}
