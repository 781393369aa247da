// Windows takes `Path` and `PATH` for one variable. So does `process.env` there, but no copy of it.

type Variables = Record<string, string | undefined>;

const IGNORES_CASE = process.platform === 'win32';

/** Equal for all spellings that this machine takes for one variable. */
export function plainName(name: string): string {
  return IGNORES_CASE ? name.toUpperCase() : name;
}

/** The name as `variables` spell it, if they have it. */
export function spellingIn(variables: Variables, name: string): string | undefined {
  if (Object.hasOwn(variables, name)) return name;
  return IGNORES_CASE ? Object.keys(variables).find((each) => plainName(each) === plainName(name)) : undefined;
}

/** The value of one of this machine's variables. */
export function variableIn(variables: Variables, name: string): string | undefined {
  const spelling = spellingIn(variables, name);
  return spelling === undefined ? undefined : variables[spelling];
}

/** For a program on this machine: each layer's variables replace those before it, however they are spelt. */
export function layered<Value extends string | undefined>(...layers: Record<string, Value>[]): Record<string, Value> {
  const entries = layers.flatMap((layer) => Object.entries(layer));
  return Object.fromEntries(new Map(entries.map((entry) => [plainName(entry[0]), entry])).values());
}

/** A copy that is read like `process.env`. Its names keep their spelling, and `Object.hasOwn` minds it. */
export function asOnThisMachine(variables: Variables): Variables {
  if (!IGNORES_CASE) return variables;
  return new Proxy(variables, {
    get: (_, name) => Reflect.get(variables, spellingIn(variables, String(name)) ?? name),
  });
}
