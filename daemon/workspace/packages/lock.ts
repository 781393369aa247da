// Lock files of all package managers, as one graph.

export interface Lock {
  /**
   * What a package of the workspace gets for a dependency. Undefined if the lock file does not have it with this range.
   * `folder` is from the root, with "" for that itself.
   */
  resolve(folder: string, name: string, range: string): Locked | undefined;
  /** What else may change any package, such as patches. */
  common?: string;
}

export interface Locked {
  /** Equal for equal content, wherever it is installed. */
  id: string;
  /** Undefined for a link to a folder. */
  version?: string;
  /** Its version does not tell what it holds, as with git or a patch. */
  isUnversioned?: boolean;
  /** The only systems that it is installed on. */
  os?: string[];
  cpu?: string[];
  /** A `target` is undefined if the lock file lacks it. */
  dependencies(): { name: string; isOptional: boolean; target: Locked | undefined }[];
}

export function linkTo(folder: string): Locked {
  return { id: `link ${folder}`, dependencies: () => [] };
}

/** The edges for an entry's usual keys. A peer that is not there is the dependent's choice. */
export function edgesOf(
  entry: Partial<Record<'dependencies' | 'optionalDependencies' | 'peerDependencies', Record<string, string>>>,
  resolve: (name: string, range: string) => Locked | undefined,
): ReturnType<Locked['dependencies']> {
  const { dependencies = {}, optionalDependencies = {}, peerDependencies = {} } = entry;
  return Object.entries({ ...peerDependencies, ...dependencies, ...optionalDependencies }).map(([name, range]) => ({
    name,
    isOptional: Object.hasOwn(optionalDependencies, name) || !Object.hasOwn(dependencies, name),
    target: resolve(name, String(range)),
  }));
}

/** What a package of the workspace asked for when the lock file was written. */
export function rangesIn(
  entry:
    | Partial<Record<`${'dev' | 'optional' | 'peer'}Dependencies` | 'dependencies', Record<string, string>>>
    | undefined,
  name: string,
): string[] {
  const { dependencies, devDependencies, optionalDependencies, peerDependencies } = entry ?? {};
  return [dependencies, devDependencies, optionalDependencies, peerDependencies].flatMap((each) => each?.[name] ?? []);
}

/** Gives one object for each key, so that a walk can tell where it has been. */
export function memoised(make: (key: string) => Locked | undefined): (key: string) => Locked | undefined {
  const known = new Map<string, Locked | undefined>();
  return (key) => {
    if (!known.has(key)) {
      const made = make(key);
      let edges: ReturnType<Locked['dependencies']> | undefined;
      known.set(key, made && { ...made, dependencies: () => (edges ??= made.dependencies()) });
    }
    return known.get(key);
  };
}

/** A folder and those above it, up to "". */
export function* upFrom(folder: string): Generator<string> {
  for (let step = folder; step; step = step.slice(0, Math.max(0, step.lastIndexOf('/')))) yield step;
  yield '';
}
