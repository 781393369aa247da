// The caller's variables that reach a task or service outside its cache key.

import { plainName } from '../../../schema/variable-names';

const FLAGS = process.platform === 'win32' ? 'i' : '';
const anyOf = (names: string[]) => new RegExp(`^(?:${names.join('|')})$`, FLAGS);

/** They describe this machine, so in a container they would be wrong. */
const MACHINE = anyOf([
  'PATH|HOME|USER|LOGNAME|SHELL|TMPDIR|PWD|OLDPWD|HOSTNAME',
  'PATHEXT|SystemRoot|SystemDrive|windir|ComSpec|TEMP|TMP',
]);

/** Named one by one where a prefix would take in credentials, such as `DOCKER_PASSWORD`. */
const ON_HOST = anyOf([
  'PATH|HOME|USER|LOGNAME|SHELL|TMPDIR|TZ|LANG|LANGUAGE|LC_\\w+|TERM|COLORTERM|NO_COLOR|FORCE_COLOR|CI',
  'PATHEXT|SystemRoot|SystemDrive|windir|ComSpec|TEMP|TMP|USERNAME|USERPROFILE|HOMEDRIVE|HOMEPATH',
  'APPDATA|LOCALAPPDATA|ProgramData|ProgramFiles|ProgramFiles\\(x86\\)|ProgramW6432|PSModulePath',
  '(?:HTTPS?|FTP|ALL|NO)_PROXY|(?:https?|ftp|all|no)_proxy|NODE_USE_ENV_PROXY',
  'SSL_CERT_(?:FILE|DIR)|NIX_SSL_CERT_FILE|NODE_EXTRA_CA_CERTS|(?:REQUESTS|CURL|AWS)_CA_BUNDLE|GIT_SSL_CA(?:INFO|PATH)|PIP_CERT',
  'SSH_AUTH_SOCK|SSH_AGENT_PID|GNUPGHOME',
  'DISPLAY|WAYLAND_DISPLAY|XAUTHORITY|DBUS_SESSION_BUS_ADDRESS|XDG_\\w+',
  'DOCKER_(?:HOST|CONTEXT|CONFIG|CERT_PATH|TLS|TLS_VERIFY|API_VERSION|BUILDKIT)|BUILDKIT_HOST|BUILDX_(?:BUILDER|CONFIG)|CONTAINER_HOST',
  'KUBECONFIG|KUBERNETES_SERVICE_(?:HOST|PORT)|HELM_(?:CACHE|CONFIG|DATA)_HOME|MINIKUBE_HOME',
  '(?:JAVA|JDK|GRADLE|GRADLE_USER|MAVEN|M2|ANDROID|ANDROID_NDK|CARGO|RUSTUP|PNPM|VOLTA|COREPACK|GEM|POETRY|PIPX|COMPOSER|CUDA)_HOME',
  '(?:ANDROID_SDK|DOTNET|PYENV|RBENV|FLUTTER|VCPKG)_ROOT|(?:NVM|FNM|DENO|SDKMAN|ASDF|ASDF_DATA|MISE_DATA|DEVELOPER)_DIR',
  'GO(?:ROOT|PATH|BIN|CACHE|MODCACHE|PROXY)|GEM_PATH|BUN_INSTALL|VIRTUAL_ENV|CONDA_PREFIX|SDKROOT|PLAYWRIGHT_BROWSERS_PATH',
]);

export interface Receiver {
  isContainer: boolean;
  /** Names, in which `*` stands for any text. */
  passEnv: string[];
}

export function isInherited(name: string, receiver: Receiver): boolean {
  return isPassed(name, receiver) || (!receiver.isContainer && ON_HOST.test(name));
}

/** By `passEnv`, or as `CI`, which everything gets. */
export function isPassed(name: string, { isContainer, passEnv }: Receiver): boolean {
  return plainName(name) === 'CI' || isChosen(passEnv, name, isContainer);
}

/** Of some variables, those that a pattern takes and no `!pattern` excludes. */
export function namesFitting(patterns: string[], variables: object, { isContainer }: Receiver): string[] {
  const chosen = Object.keys(variables).filter((name) => isChosen(patterns, name, isContainer));
  return chosen.flatMap((name) => spellingsOf(name, patterns));
}

/** As the build file names it, since a container and a cache key mind case where the host does not. */
export function spellingsOf(name: string, patterns: string[]): string[] {
  const written = new Set(patterns.filter((pattern) => plainName(pattern) === plainName(name)));
  return written.size ? [...written] : [name];
}

function isChosen(patterns: string[], name: string, isContainer: boolean): boolean {
  return (
    patterns.some((pattern) => takes(pattern, name, isContainer)) &&
    !patterns.some((pattern) => pattern.startsWith('!') && takes(pattern.slice(1), name, false))
  );
}

function takes(pattern: string, name: string, isContainer: boolean): boolean {
  if (isContainer && pattern.includes('*') && MACHINE.test(name)) return false;
  return fits(plainName(pattern), plainName(name));
}

/** In the pattern, `*` stands for any text. */
export function fits(pattern: string, name: string): boolean {
  const [first = '', ...parts] = pattern.split('*');
  const last = parts.pop();
  if (last === undefined || !name.startsWith(first)) return pattern === name;
  let offset = first.length;
  for (const part of parts) {
    const found = name.indexOf(part, offset);
    if (found < 0) return false;
    offset = found + part.length;
  }
  return name.slice(offset).endsWith(last);
}
