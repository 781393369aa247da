/** In a folder, the first of these that exists is its build file. */
export const BUILD_FILE_NAMES = ['swage.yaml', '.hammerkit.yaml', '.hammerkit.yml', 'build.yaml'] as const;

export const PACKAGE_MANIFEST = 'package.json';
export const LOCK_FILE_NAMES = [
  'pnpm-lock.yaml',
  'yarn.lock',
  'bun.lock',
  'bun.lockb',
  'npm-shrinkwrap.json',
  'package-lock.json',
] as const;
/** In the order in which Compose looks for them. */
export const COMPOSE_FILE_NAMES = ['compose.yaml', 'compose.yml', 'docker-compose.yml', 'docker-compose.yaml'] as const;

/** What a folder without a build file is taken to import. The first of them stands for that build file. */
export function importsAmong(exists: (name: string) => boolean): string[] {
  return [[PACKAGE_MANIFEST].find(exists), COMPOSE_FILE_NAMES.find(exists)].filter((name) => name !== undefined);
}

export function standsForBuildFile(name: string): boolean {
  return importsAmong((each) => each === name).length > 0;
}

/**
 * Whether a text looks like one of our build files. Other tools use the name `build.yaml` too (GitHub workflows,
 * Dart), so that one counts only if it has a root key of ours and none of theirs.
 */
export function looksLikeBuildFile(fileName: string, text: string): boolean {
  if (fileName !== 'build.yaml' && (BUILD_FILE_NAMES as readonly string[]).includes(fileName)) return true;
  const ours = /^\uFEFF?["']?(imports|tasks|services|references|includes|envs|environments)["']?\s*:/m;
  const theirs = /^\uFEFF?["']?(on|jobs|steps|targets|builders|version|apiVersion)["']?\s*:/m;
  return ours.test(text) && !theirs.test(text);
}

export function isBuildFileName(name: string): boolean {
  return (BUILD_FILE_NAMES as readonly string[]).includes(name);
}
