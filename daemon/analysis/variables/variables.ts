import { plainName, variableIn } from '../../../schema/variable-names';
import { LIMITS } from '../limits';
import type { Instance, Variable } from '../model';
import { error, type Problem, type Span, warning } from '../problem';
import type { Filled, Leaf } from '../text/located';
import { DotenvValues } from './dotenv';
import { type Extension, expansionOf, extend, extensionOf, gapFor } from './extension';
import { isInherited, namesFitting, type Receiver } from './inherited';
import {
  countsIn,
  declaredName,
  extendsItself,
  faultIn,
  isExtending,
  type Reference,
  referencesOf,
  replaceReferences,
} from './references';

/** What the client that asks brings: `--set` and its own environment. */
export interface Outside {
  set: Record<string, string>;
  env: Record<string, string | undefined>;
  home: string;
}

type Origin = 'build file' | '--set' | 'host' | '.env';
export interface Value {
  text: string;
  origin: Origin;
  /** The entry of `.env` or `envs` that a look-up found. */
  at?: Span;
}

/** A value, or why there is none. */
type Outcome = Value | Set<Problem>;

/** Where a reference is looked up: among these variables, and in this instance's `.env`. */
interface View {
  variables: Map<string, Variable>;
  instance: Instance;
}

/** Who gets the variables. */
interface User extends Receiver {
  /** The variables that secrets set. Passing one on from `.env` would put its value into the key. */
  secretNames: string[];
}

const HOST_PROGRAM: User = { isContainer: false, passEnv: [], secretNames: [] };

/** The host's folders mean nothing in a container. */
const SEARCH_PATH = /PATH$|_DIRS$|^PERL5LIB$|^RUBYLIB$/i;

/** The variables of one task or service, for one request. */
export class Scope {
  readonly values = new Map<string, Value>();
  /** The variables that add to the host's or the image's value. In `values`, a reference stands for that. */
  readonly extensions: Record<string, Extension> = {};
  /** Whether any value depends on the request, so that a result cannot be kept for the next one. */
  usedOutside = false;
  readonly #unset = new Set<string>();
  /** Without it, a chain of `with` values could take exponential time. */
  #passed: Map<Variable, Outcome> | undefined;
  #dotenvs: Map<Instance, DotenvValues> | undefined;

  constructor(
    readonly declared: Map<string, Variable>,
    readonly place: { instance: Instance; root: Instance },
    readonly outside: Outside,
    readonly problems: Problem[],
    readonly user = HOST_PROGRAM,
  ) {
    for (const [name, variable] of declared) {
      const outcome = variable.value.fill ? this.#imported(variable) : this.#evaluateDeclared(variable);
      if (!outcome) continue;
      if (outcome instanceof Set) {
        this.#unset.add(name);
        problems.push(...outcome);
      } else {
        const extension = extensionOf(outcome.text);
        if (extension) this.extensions[name] = extension;
        this.values.set(name, extension ? { ...outcome, text: expansionOf(name, extension) } : outcome);
      }
    }
  }

  get env(): Record<string, string> {
    return Object.fromEntries([...this.values].map(([name, { text }]) => [name, text]));
  }

  /**
   * hammerkit 1.5 gave every task its `.env`. An entry is passed on only where the task mentions it, and as everywhere,
   * `--set` and the host come before it.
   */
  passMentioned(text: string): void {
    const { instance } = this.place;
    if (!instance.dotenv.size) return;
    // Wider than a reference, because commands have the shell's forms too, such as `${NAME%.txt}`.
    for (const [, name = ''] of text.matchAll(/\$\{?([A-Za-z_]\w*)/g)) {
      const isSet = this.declared.has(name) || this.user.secretNames.includes(name);
      const value = instance.dotenv.has(name) && !isSet && this.#require(name);
      if (value) this.values.set(name, value);
    }
  }

  /** Adds the caller's variables that `inputEnv` names. What is declared, or is a secret, comes first. */
  takeInputs(patterns: string[]): void {
    if (!patterns.length) return;
    this.usedOutside = true;
    for (const [given, origin] of [
      [this.outside.set, '--set'],
      [this.outside.env, 'host'],
    ] as const)
      for (const name of namesFitting(patterns, given, this.user)) {
        const text = variableIn(given, name);
        const isSame = (other: string) =>
          this.user.isContainer ? other === name : plainName(other) === plainName(name);
        const isSet = [...this.values.keys(), ...this.declared.keys(), ...this.user.secretNames].some(isSame);
        if (text !== undefined && !isSet) this.values.set(name, { text, origin });
      }
  }

  /** Like `substitute`, for an entry of a list, which may stand for several if it is imported. */
  expand(field: Leaf): Filled[] {
    if (!field.fill) return [this.substitute(field) ?? []].flat();
    this.usedOutside = true;
    const given = (name: string) => own(this.outside.set, name) ?? variableIn(this.outside.env, name);
    return field.fill({ given, problems: this.problems });
  }

  /** A field with its variables replaced, once; undefined if one of them is not set. */
  substitute(field: Leaf): Filled | undefined {
    if (field.fill) return this.expand(field)[0];
    if (field.isLiteral || !field.value.includes('$')) return field;
    const fault = faultIn(field.value);
    if (fault) {
      this.problems.push(error('invalid-value', field.at, fault));
      return undefined;
    }
    this.passMentioned(field.value);
    let isComplete = true;
    const fill = (takes: (value: Value) => boolean) =>
      replaceReferences(field.value, (reference) => {
        if (this.#unset.has(this.#nameOf(reference.name))) isComplete = false;
        const found = this.valueInField(reference);
        if (!found?.text && reference.fallback !== undefined) return '';
        return found && takes(found) ? found.text : undefined;
      });
    const [value, shown] = [fill(() => true), fill(({ origin }) => origin === 'build file')];
    return isComplete ? { value, at: field.at, shown: shown === value ? undefined : shown } : undefined;
  }

  /** What a reference stands for in a field such as `image` or `src`. */
  valueInField({ name: written, isBraced }: Pick<Reference, 'name' | 'isBraced'>): Value | undefined {
    const name = this.#nameOf(written);
    const extension = Object.hasOwn(this.extensions, name) && this.extensions[name];
    if (extension) return { text: this.#completed(name, extension), origin: 'host' };
    return this.values.get(name) ?? (isBraced ? this.#require(name) : undefined);
  }

  /** For a text that is shown where a value from outside must not appear. */
  substituteShown(text: string): string {
    return replaceReferences(text, ({ name }) => {
      const value = this.values.get(this.#nameOf(name));
      return value?.origin === 'build file' ? value.text : undefined;
    });
  }

  /** What `${name}` stands for here, or with `isInput`, in a `with` that this file passes. */
  lookUp(name: string, { isInput }: Pick<Variable, 'isInput'> = {}): Value | undefined {
    const outcome = this.#find(name, this.#view, { scope: this.place.instance, isInput });
    return outcome instanceof Set ? undefined : outcome;
  }

  /** An entry of `.env`, with its references filled. */
  dotenvValue(name: string, instance = this.place.instance): string | Problem | undefined {
    this.#dotenvs ??= new Map();
    const files = [instance.dotenv, this.place.root.dotenv];
    const fromHost = (other: string) =>
      (files.some((file) => file.has(other)) ? own : variableIn)(this.outside.env, other);
    const given = (other: string) => own(this.outside.set, other) ?? fromHost(other);
    const values = this.#dotenvs.get(instance) ?? new DotenvValues(files, given);
    this.#dotenvs.set(instance, values);
    return values.get(name);
  }

  /** Like `lookUp`, and a broken entry of `.env` becomes a problem. */
  #require(name: string): Value | undefined {
    const outcome = this.#find(name, this.#view, { scope: this.place.instance });
    if (!(outcome instanceof Set)) return outcome;
    this.problems.push(
      ...[...outcome].filter((each) => each.code !== 'unset-variable' && !this.problems.includes(each)),
    );
    return undefined;
  }

  /** For a use that cannot wait until the command runs. */
  #completed(name: string, extension: Extension): string {
    return extend(extension, isInherited(name, this.user) ? variableIn(this.outside.env, name) : undefined);
  }

  #imported({ value: field }: Variable): Value | undefined {
    const [filled] = this.expand(field);
    return filled && { text: filled.value, origin: filled.shown === undefined ? 'build file' : 'host' };
  }

  #evaluateDeclared(variable: Variable): Outcome {
    return variable.isInput ? this.#evaluateInItsFile(variable) : this.#evaluate(variable, this.#view);
  }

  get #view(): View {
    return { variables: this.declared, instance: this.place.instance };
  }

  #nameOf(written: string): string {
    return this.values.has(written) ? written : declaredName(this.declared, written);
  }

  #evaluateInItsFile(variable: Variable): Outcome {
    const { scope: instance } = variable;
    this.#passed ??= new Map();
    const outcome = this.#passed.get(variable) ?? this.#evaluate(variable, { variables: instance.variables, instance });
    this.#passed.set(variable, outcome);
    return outcome;
  }

  #evaluate(variable: Variable, view: View): Outcome {
    const { value, at, isLiteral } = variable.value;
    if (isLiteral || !value.includes('$')) return { text: value, origin: 'build file' };
    const fault = faultIn(value);
    if (fault) return new Set([error('invalid-value', at, fault)]);
    if (/\$\$\{[A-Za-z_]/.test(value))
      this.problems.push(
        warning('not-supported', at, '"$$" is no escape: this is a "$" and then the value of a variable'),
      );
    const problems = new Set<Problem>();
    let origin: Origin = 'build file';
    let length = 0;
    let earlier: Outcome | undefined;
    const text = replaceReferences(value, (reference, fillFallback) => {
      if (!countsIn(variable, reference)) return undefined;
      const { name, fallback } = reference;
      const isOwn = extendsItself(variable, reference);
      if (isOwn) earlier ??= this.#earlierValue(variable, reference, view);
      const found = isOwn ? earlier : (this.#find(name, view, variable) ?? new Set([unset(name, at)]));
      if (!found) return gapFor(fillFallback());
      if (found instanceof Set) {
        for (const problem of found)
          if (fallback === undefined || problem.code !== 'unset-variable') problems.add(problem);
        return '';
      }
      if (found.origin !== 'build file' && (found.text || fallback === undefined)) origin = found.origin;
      length += found.text.length;
      if (length > LIMITS.valueLength) return '';
      const foreign = name !== variable.key.value && extensionOf(found.text);
      return foreign ? this.#completed(name, foreign) : found.text;
    });
    if (length > LIMITS.valueLength)
      problems.add(error('limit', at, `references may add ${LIMITS.valueLength} characters to a value`));
    return problems.size ? problems : { text, origin };
  }

  /** What a variable adds to. Undefined for the host's or the image's value, which stays out of the key. */
  #earlierValue(variable: Variable, { name, isBraced }: Reference, view: View): Outcome | undefined {
    const { hides } = variable;
    if (hides && isExtending(hides)) return this.#evaluateDeclared(hides);
    const isTaken = isInherited(name, this.user);
    const skipsHost = this.user.isContainer && !isTaken && (!isBraced || SEARCH_PATH.test(name));
    const found = this.#find(name, view, variable, { skipsHost });
    if (found && !(found instanceof Set) && found.origin === 'host' && isTaken) return undefined;
    return found;
  }

  #find(
    name: string,
    view: View,
    asker: Pick<Variable, 'scope' | 'isInput'>,
    { skipsHost = false } = {},
  ): Outcome | undefined {
    const declared = view.variables.get(name);
    if (declared?.isOfMatrix) return { text: declared.value.value, origin: 'build file', at: declared.key.at };
    this.usedOutside = true;
    const set = own(this.outside.set, name);
    if (set !== undefined) return { text: set, origin: '--set' };
    const host = skipsHost ? undefined : own(this.outside.env, name);
    if (host !== undefined) return { text: host, origin: 'host' };
    const entry = this.dotenvValue(name, view.instance);
    if (typeof entry === 'object') return new Set([entry]);
    if (entry !== undefined)
      return {
        text: entry,
        origin: '.env',
        at: (view.instance.dotenv.get(name) ?? this.place.root.dotenv.get(name))?.at,
      };
    for (const variables of [view.variables, asker.scope.variables, this.place.root.variables]) {
      const variable = variables.get(name);
      if (!variable) continue;
      if (variable.value.fill) return this.#imported(variable);
      if (!referencesOf(variable).length)
        return { text: variable.value.value, origin: 'build file', at: variable.key.at };
      // References are followed only across `with`, which leads towards the root and so never in a circle.
      if (variable.isInput || asker.isInput) return this.#evaluateInItsFile(variable);
    }
    // Another spelling comes last, so that Windows' `OS` does not take the place of a project's `os`.
    const respelt = skipsHost ? undefined : variableIn(this.outside.env, name);
    return respelt === undefined ? undefined : { text: respelt, origin: 'host' };
  }
}

function own(record: Outside['env'], name: string): string | undefined {
  return Object.hasOwn(record, name) ? record[name] : undefined;
}

function unset(name: string, at: Span): Problem {
  const message = `variable ${name} is not set. Export it, add it to .env, or pass --set ${name}=value`;
  return error('unset-variable', at, message);
}
