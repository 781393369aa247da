/** In a folder, the first of these that exists is its build file. */
export const BUILD_FILE_NAMES = ['swage.yaml', '.hammerkit.yaml', '.hammerkit.yml', 'build.yaml'] as const;

/**
 * Whether a text looks like one of our build files. Other tools use the name `build.yaml` too (GitHub workflows,
 * Dart), so that one counts only if it has a root key of ours and none of theirs.
 */
export function looksLikeBuildFile(fileName: string, text: string): boolean {
  if (fileName !== 'build.yaml' && (BUILD_FILE_NAMES as readonly string[]).includes(fileName)) return true;
  const ours = /^\uFEFF?["']?(tasks|services|references|includes|envs|environments)["']?\s*:/m;
  const theirs = /^\uFEFF?["']?(on|jobs|steps|targets|builders|version|apiVersion)["']?\s*:/m;
  return ours.test(text) && !theirs.test(text);
}

export function isBuildFileName(name: string): boolean {
  return (BUILD_FILE_NAMES as readonly string[]).includes(name);
}
