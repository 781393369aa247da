// The `build` key of an image task.
import path from 'node:path';
import type { TaskDefinition, Texts } from '../model';
import { ignoreRules } from '../patterns/dockerignore';
import { literalPattern, type SourceSet } from '../patterns/sources';
import { error } from '../problem';
import type { ImageBuild, Output } from '../resolved';
import { type Leaf, listOf } from '../text/located';
import { withLiterals } from '../variables/references';
import { parseEach, secretSourceOf, textOf } from '../variables/substitution';
import type { Scope } from '../variables/variables';
import { InvalidField } from './fields';
import { IMAGE_TAG, withTag } from './image-names';

/** The ignore file says what the sources are, so it is read with the build files, before any request is known. */
export function readContext(task: TaskDefinition, texts: Texts): void {
  const { build } = task.fields;
  if (!build) return;
  const pathOf = (field: Leaf) => {
    const text = field.isLiteral ? field.value : withLiterals(field.value, task.variables);
    if (!field.isLiteral && /\$[{\w]/.test(text))
      task.problems.push(error('invalid-value', field.at, 'this path takes only variables that the build file sets'));
    const absolute = path.resolve(task.instance.directory, text);
    return texts.find(absolute)?.path ?? absolute;
  };
  const folder = build.context ? pathOf(build.context) : task.instance.directory;
  const dockerfile = build.dockerfile ? pathOf(build.dockerfile) : path.join(folder, 'Dockerfile');
  const [own, usual] = [`${dockerfile}.dockerignore`, path.join(folder, '.dockerignore')];
  const ignoreFile = texts.find(own) ? own : usual;
  const text = texts.find(ignoreFile) ? texts.read(ignoreFile) : '';
  if (typeof text !== 'string') task.problems.push(error('missing-file', build.at, text.message));
  task.context = { folder, dockerfile, ignoreFile, ignoreText: typeof text === 'string' ? text : '' };
}

/** The name by which a Dockerfile mounts a secret: its variable, or the last part of its path. */
export function secretIdOf(env: string | undefined, file = ''): string {
  return env ?? path.posix.basename(file);
}

/** Commas part them, as with `docker build --platform`. */
function platformsIn({ value }: { value: string }): string[] {
  const platforms = value.split(',').flatMap((each) => each.trim() || []);
  if (platforms.every((each) => /^\w[\w.-]*(\/[\w.-]+){0,2}$/.test(each))) return platforms;
  throw new InvalidField('is not a platform such as linux/amd64');
}

/** With the sources that it implies: its context and its Dockerfile. */
export function resolveBuild(
  { fields: { build: fields, src }, context, instance: { directory } }: TaskDefinition,
  scope: Scope,
  outputs: Output[],
): { build: ImageBuild; sources: SourceSet } | undefined {
  if (!fields || !context) return undefined;
  const { folder, dockerfile, ignoreFile, ignoreText } = context;
  const isIgnored = ignoreRules(folder, { file: ignoreFile, text: ignoreText }, scope.problems);
  const digestFile = outputs.find(({ at }) => at === fields.digest?.at);
  const build: ImageBuild = {
    context: folder,
    dockerfile,
    isIgnored,
    tags: parseEach(scope, listOf(fields.tags), ({ value: tag }) => {
      if (!IMAGE_TAG.test(tag)) throw new InvalidField(`is not an image name such as example.com/app:1`);
      return withTag(tag);
    }),
    push: fields.push?.value ?? false,
    digestFile: digestFile?.path,
    platforms: [...new Set(parseEach(scope, listOf(fields.platforms), platformsIn).flat())],
    target: textOf(scope, fields.target) || undefined,
    logins: (fields.login ?? []).map(({ registry, user, password }) => ({
      registry: textOf(scope, registry) ?? '',
      user: textOf(scope, user) ?? '',
      password: { ...secretSourceOf(scope, password.from), account: password.account?.value, cache: false },
    })),
  };
  const declared = (src ?? []).map((entry) => path.resolve(directory, textOf(scope, entry) ?? ''));
  const isAskedFor = (target: string) => target === dockerfile || declared.includes(target);
  const sources: SourceSet = {
    includes: [
      literalPattern(directory, folder, fields.context?.at ?? fields.at),
      literalPattern(directory, dockerfile, fields.dockerfile?.at ?? fields.at),
    ],
    excludes: digestFile ? [literalPattern(directory, digestFile.path, digestFile.at)] : [],
    ignore: { text: ignoreText, leavesOut: (target) => !isAskedFor(target) && isIgnored(target) },
  };
  return { build, sources };
}
